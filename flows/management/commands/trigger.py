from argparse import ArgumentParser
from typing import Any

from flows.doors.triggers.report import trigger_rows
from tenants.management import base


class Command(base.Command):
    help = "Show how polls and subscriptions are faring."

    def add_arguments(self, parser: ArgumentParser) -> None:
        listing = self.add_action(parser, "list", "List the live ones, each with its last error.", lists=True)
        listing.add_argument("tenant", nargs="?", metavar="TENANT")

    def handle_list(self, tenant: str | None, json: bool, **options: Any) -> None:
        slug = tenant and base.find_tenant(tenant).slug
        rows = (row for row in trigger_rows() if slug in (None, row["tenant"]))
        columns = ("tenant", "flow", "trigger", "state", "worked", "failed", "error")
        self.listing(rows, json, columns, "No live flow has a poll or a subscription.")
