from argparse import ArgumentParser, ArgumentTypeError
from datetime import UTC, datetime
from typing import Any

from django.core.management import CommandError
from django.utils import timezone

from tenants.management import base
from tenants.models import Key, deliver_only, split_names


class Command(base.Command):
    help = "Add, list and revoke the keys that callers present."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.add_action(parser, "add", "Make a key and print it. It is never shown again.")
        add.add_argument("tenant", metavar="TENANT")
        add.add_argument("--name", default="", help="who holds it")
        add.add_argument("--flow", action="extend", type=split_names, default=[], help="limit it to these flows")
        add.add_argument(
            "--can",
            action="extend",
            type=split_names,
            default=[],
            metavar="deliver,read",
            help="all that it may do: deliver (the default), and in the API read, publish, operate or configure",
        )
        add.add_argument(
            "--expires", type=_instant, metavar="WHEN", help="such as 2030-01-31 or 2030-01-31T18:00+02:00"
        )
        revoke = self.add_action(parser, "revoke", "Stop a key from working.")
        revoke.add_argument("tenant", nargs="?", metavar="TENANT")
        revoke.add_argument("key", metavar="KEY", help="its id from `key list`, its name, or the key itself")
        self.add_action(parser, "list", "List keys.", lists=True).add_argument("tenant", nargs="?", metavar="TENANT")

    def handle_add(
        self, tenant: str, name: str, flow: list[str], can: list[str], expires: datetime | None, **options: Any
    ) -> None:
        can = list(dict.fromkeys(can)) or deliver_only()
        row = Key(tenant=base.find_tenant(tenant), name=name, flows=flow, can=can, expires=expires)
        key = row.generate()
        base.save(row)
        self.stdout.write(key)

    def handle_revoke(self, tenant: str | None, key: str, **options: Any) -> None:
        keys = base.of_tenant(Key.objects.all(), tenant)
        key = key.strip()
        found = list(
            keys.filter(prefix=key[: Key.PREFIX_LENGTH]) or keys.filter(name=key, revoked=None).exclude(name="")
        )
        if not found:
            raise CommandError("no key has this id or name; `farend key list` shows them")
        if len(found) > 1:
            raise CommandError(f"several keys have this name; give one id: {', '.join(row.prefix for row in found)}")
        keys.filter(pk=found[0].pk, revoked=None).update(revoked=timezone.now())
        self.stdout.write(f"Revoked the key {found[0]} of {found[0].tenant}.")

    def handle_list(self, tenant: str | None, json: bool, **options: Any) -> None:
        rows = (
            {
                "id": key.prefix,
                "tenant": key.tenant.slug,
                "name": key.name,
                "state": key.state,
                "flows": key.flows,
                "can": key.can,
                "expires": key.expires,
                "created": key.created,
            }
            for key in base.of_tenant(Key.objects.all(), tenant)
        )
        self.listing(rows, json, empty="There are no keys yet. `farend key add TENANT` makes one.")


def _instant(text: str) -> datetime:
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date or a time such as 2030-01-31T18:00Z") from None
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
