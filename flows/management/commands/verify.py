from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from flows.checking.batch import count_errors
from flows.checking.lint import lint
from flows.journal.terminal import harmless
from flows.management import publishing
from flows.testing.junit import junit
from flows.testing.verify import beside, run_tests


class Command(publishing.Command):
    help = "Check flow files and run their Test sections, without a database or a network."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="PATH", help="a flow file, or a directory of them")
        parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")

    def handle(self, *args: Any, **options: Any) -> None:
        candidates = lint(options["paths"])
        self.report(candidates)
        results = []
        for result in run_tests(candidates, beside()):
            results.append(result)
            title = f"{result.candidate.file.label}:{result.test.line}: {result.test.name}"
            lines = [f"{'FAIL' if result.problems else 'ok':4}  {title}", *result.problems]
            self.stdout.write(harmless("\n        ".join(lines)))
        if options["junit"]:
            options["junit"].write_bytes(junit(candidates, results))

        failed, errors = sum(bool(result.problems) for result in results), count_errors(candidates)
        tests = f"{len(results)} test{'s' * (len(results) != 1)}"
        reasons = [f"found {errors} error{'s' * (errors != 1)}"] * bool(errors)
        if reasons := reasons + [f"{failed} of {tests} failed"] * bool(failed):
            raise CommandError(", and ".join(reasons))
        self.stdout.write(f"{tests} passed." if results else "No flow here has a `## Test:` section.")
