import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from flows.checking.checks import Publisher
from flows.checking.sources import from_disk
from flows.journal.terminal import harmless
from flows.management import publishing
from flows.testing.compare import MOST_DELIVERIES, Comparison, compare
from tenants.audit import operator_name


class Command(publishing.Command):
    help = "Run recent deliveries through a changed flow, and show how the far ends would notice. Calls nothing."
    when_refused = "nothing was compared"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files", nargs="+", type=Path, metavar="FILE", help="the flow, then any changed flows it uses"
        )
        parser.add_argument("--last", type=int, default=100, metavar="N", help="how many deliveries (default 100)")
        parser.add_argument("--json", action="store_true", help="print one JSON object")

    def handle(self, *args: Any, **options: Any) -> None:
        if not 1 <= options["last"] <= MOST_DELIVERIES:
            raise CommandError(f"--last is between 1 and {MOST_DELIVERIES:,}")
        files, publisher = list(map(from_disk, options["files"])), Publisher(operator_name())
        found = compare(files, publisher, options["last"], _progress if sys.stderr.isatty() else None)
        if options["json"]:
            self.listing([asdict(found)], as_json=True)
        else:
            self.stdout.write(harmless("\n".join(_lines(found))))
        if found.differing:
            raise CommandError(f"{found.differing:,} of {_deliveries(found.compared)} would differ")


def _progress(count: int) -> None:
    print(f"{count:,} read", end="\r", file=sys.stderr, flush=True)


def _deliveries(count: int) -> str:
    return f"{count:,} deliver{'y' if count == 1 else 'ies'}"


def _lines(found: Comparison) -> Iterator[str]:
    for group in found.groups:
        versions = ", ".join(f"v{number}" for number in sorted(group.versions))
        what = ": ".join(filter(None, [group.where, group.kind, group.field]))
        yield f"{what} ({_deliveries(group.count)} of {versions})"
        for example in group.examples:
            values = " -> ".join(dict.fromkeys(filter(None, [example.before, example.after])))
            yield f"    {example.delivery}  {values}".rstrip()
        yield ""
    if found.guessed:
        yield f"In {_deliveries(found.guessed)}, a new call or kv_get had nothing recorded, and got an empty answer."
    for reason, count in found.skipped.items():
        yield f"Skipped {_deliveries(count)}: {reason}."
    if not found.compared:
        yield f"Nothing was compared: the journal has no delivery of {found.flow} that can be run again."
        return
    verdict = f"{found.differing:,} would differ" if found.differing else "no difference"
    yield f"Compared {_deliveries(found.compared)} of {found.flow}: {verdict}."
