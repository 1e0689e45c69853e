from typing import Any

from farend import roles
from tenants.management import base


class Command(base.Command):
    help = "Queue scheduled runs, and time out overdue correlations."

    def handle(self, *args: Any, **options: Any) -> None:
        roles.run(roles.scheduler, roles.reconciler)
