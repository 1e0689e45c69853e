from argparse import ArgumentParser
from typing import Any

from flows.delivery.runtime.canary import figures
from flows.management import publishing


class Command(publishing.Command):
    help = "List a flow's versions, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_flow_argument(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object a line")

    def handle(self, *args: Any, **options: Any) -> None:
        flow = publishing.find_flow(options["flow"])
        rows = [version.describe() for version in flow.versions.defer("source").order_by("-number")]
        if not options["json"]:
            rows = [row | {"digest": row["digest"][:12]} for row in rows]
        self.listing(rows, options["json"])
        if options["json"]:
            return
        if both := figures(flow):
            self.stdout.write("\nSince the canary began:")
            self.listing(
                map(vars, both), False, ("version", "percent", "deliveries", "failures", "median_ms", "p95_ms")
            )
        elif flow.canary_note:
            self.stdout.write(f"\nThe canary {flow.canary_note}.")
