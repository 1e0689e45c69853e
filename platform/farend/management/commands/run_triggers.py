from typing import Any

from farend import roles
from flows.doors.triggers.service import serve
from tenants.management import base


class Command(base.Command):
    help = "Run the polls and subscriptions of live flows, and queue their events."

    def handle(self, *args: Any, **options: Any) -> None:
        roles.run(serve)
