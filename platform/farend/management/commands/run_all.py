from argparse import ArgumentParser
from typing import Any

from farend import grpc_role, roles
from farend.management.commands import run_web
from flows.doors import files
from flows.doors.triggers import service as triggers


class Command(run_web.Command):
    help = "Run every role but the background jobs in one process, without migrating or restarting."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        grpc_role.add_port_argument(parser)

    def services(self, options: dict[str, Any]) -> list[roles.Service]:
        return [
            *super().services(options),
            *grpc_role.services(options),
            roles.worker,
            files.serve,
            triggers.serve,
            roles.scheduler,
            roles.reconciler,
        ]
