from argparse import ArgumentParser
from typing import Any

from flows.management import publishing


class Command(publishing.Command):
    help = "List a flow's versions, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_flow_argument(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object a line")

    def handle(self, *args: Any, **options: Any) -> None:
        flow = publishing.find_flow(options["flow"])
        rows = (
            {
                "version": version.number,
                "live": version.pk == flow.live_id,
                "published": version.created,
                "author": version.author,
                "digest": version.digest if options["json"] else version.digest[:12],
                "includes": version.includes,
            }
            for version in flow.versions.defer("source").order_by("-number")
        )
        self.listing(rows, options["json"])
