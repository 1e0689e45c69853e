import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from connectors.catalog.installed import entry_for
from connectors.connections import stored
from connectors.connections.editing import Edit, Editor, secrets_of
from connectors.connections.schemes import SCHEMES, SECRETS
from connectors.connections.values import Invalid
from connectors.models import Connection
from flows.checking.published import flows_needing
from tenants.management import base


class Command(base.Command):
    help = "Add, list and remove a tenant's accounts with connectors."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.add_action(parser, "add", "Add a connection, or change the one of this name.")
        remove = self.add_action(parser, "remove", "Remove a connection.")
        for action in (add, remove):
            for name in ("tenant", "connector", "name"):
                action.add_argument(name, metavar=name.upper())
            action.add_argument("--yes", action="store_true", help="go on although live flows need it")
        several: dict[str, Any] = {"action": "append", "default": []}
        add.add_argument("--set", metavar="K=V", help="a field of the manifest, or an option", **several)
        add.add_argument("--secret", metavar="K=V", help="a credential, or a sensitive field", **several)
        add.add_argument("--from-file", metavar="K=FILE", help="either, from a file; - is standard input", **several)
        add.add_argument("--scope", action="append", metavar="S", help="a scope that the account has")
        add.add_argument("--base-url", metavar="URL", help="replaces the binding's")
        add.add_argument("--default", action="store_const", const=True, help="for flows that name no connection")
        add.add_argument(
            "--rate-limit", metavar="RATE", help="the most calls that all processes make together, such as 10/s"
        )
        add.add_argument("--overlay", metavar="FILE", help="a schema for each region that the manifest leaves open")
        add.add_argument("--auth", choices=SCHEMES, help="for `http`, where the secrets do not tell the type")
        add.add_argument("--binding", metavar="KIND", help="where the connector has several")
        add.add_argument("--major", type=int, metavar="N", help="the connector's major version (default: the newest)")
        listing = self.add_action(parser, "list", "List connections. Secrets are not shown.", lists=True)
        listing.add_argument("tenant", nargs="?", metavar="TENANT")

    def handle_add(self, tenant: str, connector: str, name: str, yes: bool, **options: Any) -> None:
        owner = base.find_tenant(tenant)
        names = {"tenant": owner, "connector": connector, "name": name}
        row = stored.connections().filter(**names).first() or Connection(**names)
        new = row.pk is None
        try:
            entry = entry_for(tenant, connector, options["major"] if options["major"] is not None else row.major)
            settings, secrets = _pairs("--set", options["set"]), _pairs("--secret", options["secret"])
            settings |= {key: _read(path) for key, path in _pairs("--from-file", options["from_file"]).items()}
            for key in {*SECRETS.keys() - entry.manifest.connection.keys(), *secrets_of(entry.manifest, "none")}:
                if key in settings:
                    secrets[key] = settings.pop(key)
            overlay = options["overlay"] and _read(options["overlay"])
            given = {key: options[key] for key in ("auth", "base_url", "rate_limit", "default", "binding")}
            editor = Editor(row, entry, Edit(settings, secrets, scopes=options["scope"], overlay=overlay, **given))
        except Invalid as error:
            raise CommandError(str(error)) from error
        if not new:
            _confirm(row, yes, "change")
        editor.save()
        self.stdout.write(f"{'Added' if new else 'Changed'} {row}.")
        if problem := editor.shortcoming():
            self.stderr.write(f"Flows cannot use it yet: {problem}.", style_func=str)

    def handle_remove(self, tenant: str, connector: str, name: str, yes: bool, **options: Any) -> None:
        row = base.find_tenant(tenant).connections.filter(connector=connector, name=name).first()
        if row is None:
            raise CommandError(f"{tenant} has no `{connector}` connection named `{name}`")
        _confirm(row, yes, "remove")
        row.delete()
        self.stdout.write(f"Removed {row}.")

    def handle_list(self, tenant: str | None, json: bool, **options: Any) -> None:
        rows = map(stored.describe, base.of_tenant(stored.connections(), tenant))
        columns = ("tenant", "connector", "name", "default", "auth", "base_url", "problem")
        self.listing(rows, json, columns, "There are no connections yet. `farend connection add` makes one.")


def _confirm(row: Connection, yes: bool, verb: str) -> None:
    if not yes and (flows := flows_needing(row)):
        raise CommandError(f"these live flows need {row}: {', '.join(flows)}; add --yes to {verb} it all the same")


def _pairs(option: str, texts: list[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        # A secret given without its name must not be printed.
        if not equals or not key.replace("-", "_").isidentifier():
            raise CommandError(f"{option} takes a name, an equals sign and a value")
        if key in pairs:
            raise CommandError(f"{option} names `{key}` twice")
        pairs[key] = value
    return pairs


def _read(path: str) -> str:
    try:
        text = (sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise CommandError(f"{path} is not UTF-8 text") from error
    if not text.strip():
        # More often a failed command in a pipe than a wish, and it would take a working secret away.
        raise CommandError(f"{'standard input' if path == '-' else path} is empty")
    return text
