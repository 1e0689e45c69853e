import mimetypes
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from flows.checking.checks import Publisher
from flows.checking.sources import from_disk
from flows.journal.terminal import in_full
from flows.management import publishing
from flows.testing.dry_run import Sample, dry_run
from tenants.audit import operator_name
from tenants.management.base import pair


class Command(publishing.Command):
    help = "Run one message through a flow, and print each step and what each far end would be sent. Stores nothing."
    when_refused = "nothing was run"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files", nargs="+", type=Path, metavar="FILE", help="the flow, then any changed flows it uses"
        )
        parser.add_argument("--body", metavar="FILE", help="the message; - reads standard input")
        parser.add_argument("--content-type", default="", metavar="TYPE", help="if the file's name does not tell")
        for name, what in (("header", "a request header"), ("param", "a value in the path"), ("assign", "an assign")):
            parser.add_argument(f"--{name}", action="append", default=[], type=pair, metavar="NAME=VALUE", help=what)
        parser.add_argument("--query", default="", help="such as a=1&b=2")
        parser.add_argument("--row", type=int, help="with `each: row`, this row of the table and not the first")
        parser.add_argument("--live-reads", action="store_true", help="really make the calls that only read")
        parser.add_argument("--json", action="store_true", help="print one JSON object")

    def handle(self, *args: Any, **options: Any) -> None:
        name = options["body"] or ""
        body = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes() if name else b""
        guessed = mimetypes.guess_type(name)[0] or ""
        facts = {"file": Path(name).name if name != "-" else "", "row": options["row"]}
        sample = Sample(
            *(body, options["content_type"] or guessed, options["header"], options["query"]),
            *(dict(options["param"]), dict(options["assign"])),
            facts={fact: value for fact, value in facts.items() if value not in ("", None)},
        )
        files, publisher = list(map(from_disk, options["files"])), Publisher(operator_name())
        found = dry_run(files, publisher, sample, options["live_reads"])
        if options["json"]:
            self.listing([found], as_json=True)
        else:
            self.stdout.write(f"Dry run: {found['outcome']} {found['status']}\n" + in_full(found).partition("\n")[2])
        if found["error"]:
            held = any(call["held"] for call in found["calls"])
            hint = "; each call that was held back answered 200 with no body" * held
            raise CommandError(f"the delivery would end as {found['outcome']} {found['status']}{hint}")
