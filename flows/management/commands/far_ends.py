from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from flows.delivery.queue import far_ends
from flows.models import FarEnd
from tenants.management import base


class Command(base.Command):
    help = "Show which far ends are down and how many messages wait for each, and have one tried now."

    def add_arguments(self, parser: ArgumentParser) -> None:
        listing = self.add_action(parser, "list", "List far ends, those in trouble first.", lists=True)
        listing.add_argument("--tenant")
        listing.add_argument("--state", choices=FarEnd.State.values)
        try_now = self.add_action(parser, "try_now", "End its pause, probe it, and send it one real message.")
        try_now.add_argument("tenant", metavar="TENANT")
        try_now.add_argument("name", metavar="FAR_END", help="its name or its id, as the list shows them")

    def handle_list(self, **options: Any) -> None:
        if options["tenant"]:
            base.find_tenant(options["tenant"])
        rows = FarEnd.objects.filter(**{name: options[name] for name in ("tenant", "state") if options[name]})
        described = far_ends.describe_all(list(far_ends.troubled_first(rows)))
        columns = ("id", "tenant", "name", "state", "since", "waiting", "error")
        self.listing(described, options["json"], columns, "There are no far ends to show.")

    def handle_try_now(self, **options: Any) -> None:
        slug, name = base.find_tenant(options["tenant"]).slug, options["name"].removesuffix("/")
        row = next((row for row in FarEnd.objects.filter(tenant=slug) if name in (row.name, str(row.pk))), None)
        if row is None:
            raise CommandError(f"{slug} has no far end {name!r}; `farend far_ends list` shows them")
        self.stdout.write("It is being tried now." if far_ends.try_now(row) else "It is up, and holds nothing back.")
