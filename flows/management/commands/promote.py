from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from flows.checking.checks import Publisher
from flows.management import publishing
from flows.publishing.moves import CannotMove, promote
from tenants.audit import operator_name


class Command(publishing.Command):
    help = "Make a flow's canary the live version."
    when_refused = "the canary no longer passes the checks"

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_flow_argument(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        flow = publishing.find_flow(options["flow"])
        try:
            version = promote(flow, Publisher(operator_name()))
        except CannotMove as error:
            raise CommandError(error) from error
        self.stdout.write(f"{version} is live.")
