import sys
from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from django.core.management import CommandError

from tenants.management import base
from tenants.models import ConfigValue


class Command(base.Command):
    help = "Set and list the values that flows read as ctx.NAME."

    def add_arguments(self, parser: ArgumentParser) -> None:
        put = self.add_action(parser, "set", "Set a value. Without VALUE it is read from standard input.")
        unset = self.add_action(parser, "unset", "Remove a value.")
        for action in (put, unset):
            action.add_argument("tenant", metavar="TENANT")
            action.add_argument("name", metavar="NAME")
        put.add_argument("value", nargs="?", metavar="VALUE")
        put.add_argument("--from-env", metavar="VAR", help="read it from the server's environment, as a secret")
        secrecy = put.add_mutually_exclusive_group()
        secrecy.add_argument("--secret", action="store_true", help="encrypt it, and mask it in the journal")
        secrecy.add_argument("--plain", action="store_true", help="it is no secret, even if it was one before")
        listing = self.add_action(parser, "list", "List values. Secrets are not shown.", lists=True)
        listing.add_argument("tenant", nargs="?", metavar="TENANT")

    def handle_set(
        self, tenant: str, name: str, value: str | None, from_env: str | None, secret: bool, plain: bool, **options: Any
    ) -> None:
        owner = base.find_tenant(tenant)
        row = owner.config_values.filter(name=name).first() or ConfigValue(tenant=owner, name=name)
        if from_env is not None and (value is not None or not from_env):
            raise CommandError("give either a VALUE or --from-env with a variable's name")
        secret = not plain and (secret or row.secret or bool(from_env))
        row.from_env = from_env or ""
        if value is None:
            value = "" if from_env else _read_value(name, secret)
        row.write(value, secret=secret)
        base.save(row)
        self.stdout.write(f"Set {name} for {tenant}{' as a secret' if secret else ''}.")

    def handle_unset(self, tenant: str, name: str, **options: Any) -> None:
        if not base.find_tenant(tenant).config_values.filter(name=name).delete()[0]:
            raise CommandError(f"{tenant} has no config value {name}")
        self.stdout.write(f"Removed {name} from {tenant}.")

    def handle_list(self, tenant: str | None, json: bool, **options: Any) -> None:
        rows = (
            {
                "tenant": value.tenant.slug,
                "name": value.name,
                "secret": value.secret,
                "from_env": value.from_env or None,
                "value": value.shown,
            }
            for value in base.of_tenant(ConfigValue.objects.all(), tenant)
        )
        self.listing(rows, json, empty="There are no values yet. `farend config set TENANT NAME VALUE` sets one.")


def _read_value(name: str, secret: bool) -> str:
    if sys.stdin.isatty():
        value = (getpass if secret else input)(f"{name}: ")
    else:
        try:
            value = sys.stdin.buffer.read().decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
        except UnicodeDecodeError as error:
            raise CommandError("standard input is not UTF-8 text; encode a binary value, as base64 for one") from error
    if not value:
        # More often a failed command in a pipe than a wish, and it would replace a working secret.
        raise CommandError(f"no value for {name} came on standard input; for an empty one, pass '' as VALUE")
    return value
