from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from flows.checking.batch import count_errors
from flows.checking.lint import lint
from flows.management import publishing


class Command(publishing.Command):
    help = "Check flow files, without a database."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="PATH", help="a flow file, or a directory of them")

    def handle(self, *args: Any, **options: Any) -> None:
        candidates = lint(options["paths"])
        self.report(candidates)
        if errors := count_errors(candidates):
            raise CommandError(f"found {errors} error{'s' * (errors != 1)}")
        self.stdout.write(f"No errors in {len(candidates)} flow{'s' * (len(candidates) != 1)}.")
