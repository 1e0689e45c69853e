from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from tenants.audit import AuditEntry
from tenants.management import base


class Command(base.Command):
    help = "List who published, retried, discarded or changed what."

    def add_arguments(self, parser: ArgumentParser) -> None:
        listing = self.add_action(parser, "list", "List the audit trail, newest first.", lists=True)
        listing.add_argument("tenant", nargs="?", metavar="TENANT")
        listing.add_argument("--flow")
        listing.add_argument("--actor", metavar="NAME")
        listing.add_argument("--action", dest="what", metavar="ACTION", help="such as flow.published, or just flow")
        listing.add_argument("--limit", type=int, default=100, metavar="N")

    def handle_list(self, tenant: str | None, limit: int, json: bool, **options: Any) -> None:
        if limit < 1:
            raise CommandError("--limit is at least 1")
        entries = base.of_tenant(AuditEntry.matching(options["flow"], options["actor"], options["what"]), tenant)
        columns = ("time", "tenant", "actor", "via", "action", "subject", "detail")
        self.listing((entry.describe() for entry in entries[:limit]), json, columns, "No entry matches.")
