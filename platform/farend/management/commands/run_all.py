from typing import Any

from farend import roles
from farend.management.commands import run_web
from flows.doors import files


class Command(run_web.Command):
    help = "Run every role but the background jobs in one process, without migrating or restarting."

    def services(self, options: dict[str, Any]) -> list[roles.Service]:
        return [*super().services(options), roles.worker, files.serve, roles.scheduler, roles.reconciler]
