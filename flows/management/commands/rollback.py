from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from flows.checking.checks import Publisher
from flows.management import publishing
from flows.publishing.moves import CannotMove, rollback
from tenants.audit import operator_name


class Command(publishing.Command):
    help = "Withdraw a flow's canary, or else make the version that the live one replaced live again."
    when_refused = "that version no longer passes the checks"

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_flow_argument(parser)
        parser.add_argument("--to", type=int, metavar="NUMBER", help="go to this version instead")

    def handle(self, *args: Any, **options: Any) -> None:
        flow = publishing.find_flow(options["flow"])
        try:
            version = rollback(flow, Publisher(operator_name()), options["to"])
        except CannotMove as error:
            raise CommandError(error) from error
        if flow.canary and flow.canary != version:
            self.stdout.write(f"The canary v{flow.canary.number} is withdrawn.")
        self.stdout.write(f"{version} is live.")
