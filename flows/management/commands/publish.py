from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management.base import CommandError

from flows.management import publishing
from flows.publishing.canaries import PERCENTS
from flows.publishing.gate import Publisher, Refused, publish
from flows.publishing.notices import stale_pins
from flows.publishing.sources import SourceError, from_paths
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

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            outcomes = publish(from_paths(options["paths"]), Publisher(operator_name()), options["canary"])
        except SourceError as error:
            raise CommandError(error) from error
        except Refused as refusal:
            self.report(refusal.candidates)
            raise CommandError(f"nothing was published: {refusal}") from refusal
        self.report(outcome.candidate for outcome in outcomes)
        for line in (*map(str, outcomes), *stale_pins(outcomes)):
            self.stdout.write(line)
