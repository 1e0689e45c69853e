import os
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management.base import CommandError

from flows.checking.checks import Publisher
from flows.checking.sources import from_paths
from flows.management import publishing
from flows.publishing import remote
from flows.publishing.canaries import PERCENTS
from flows.publishing.notices import stale_pins
from flows.publishing.publish import publish
from tenants.audit import operator_name


def percent(text: str) -> int:
    number = text.removesuffix("%")
    if number not in map(str, PERCENTS):
        raise ArgumentTypeError(f"found {text!r}; expected a whole number from 1 to 99")
    return int(number)


class Command(publishing.Command):
    help = "Check flow files and make them live, all or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="PATH", help="a flow file, or a directory of them")
        parser.add_argument(
            "--canary", type=percent, metavar="PERCENT", help="give them only this share of the traffic"
        )
        parser.add_argument("--server", metavar="URL", help="publish there, with the key in FAREND_KEY")

    def execute(self, *args: Any, **options: Any) -> str | None:
        self.needs_database = options["server"] is None
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["server"] is not None:
            self.handle_remote(options["paths"], options["server"], options["canary"])
            return
        outcomes = publish(from_paths(options["paths"]), Publisher(operator_name()), options["canary"])
        self.report(outcome.candidate for outcome in outcomes)
        for line in (*map(str, outcomes), *stale_pins(outcomes)):
            self.stdout.write(line)

    def handle_remote(self, paths: list[str], server: str, canary: int | None) -> None:
        key = os.environ.get("FAREND_KEY", "").strip()
        if not key.isascii() or not key.isidentifier():
            raise CommandError("set FAREND_KEY to a key from `farend key add TENANT --can publish`")
        try:
            warnings, lines = remote.publish(paths, server, key, canary)
        except remote.RemoteError as error:
            self.print_findings(error.findings)
            raise CommandError(error) from error
        self.print_findings(warnings)
        for line in lines:
            self.stdout.write(line)
