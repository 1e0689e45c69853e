from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from flows.management import publishing
from flows.publishing.moves import CannotMove, unpublish


class Command(publishing.Command):
    help = "Take a flow out of service. Its versions and its journal stay."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_flow_argument(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        flow = publishing.find_flow(options["flow"])
        try:
            unpublish(flow)
        except CannotMove as error:
            raise CommandError(error) from error
        self.stdout.write(f"{flow} is unpublished.")
