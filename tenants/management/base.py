"""What Farend's commands share."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any, TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db.models import Model, QuerySet

from tenants.audit import acting, operator_name
from tenants.management.database import require_installation
from tenants.models import Tenant
from tenants.revision import Row

Part = TypeVar("Part")


class Command(BaseCommand):
    """Raise CommandError for anything that the user can mend: the command line prints it as one line.

    A command with actions, as in `tenant add`, declares each with `add_action` and handles it in `handle_ACTION`.
    """

    needs_database = True
    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        self._actions: Any = None
        return super().create_parser(prog_name, subcommand, **kwargs)

    def add_action(self, parser: ArgumentParser, name: str, help: str, *, lists: bool = False) -> ArgumentParser:
        if self._actions is None:
            self._actions = parser.add_subparsers(dest="action", required=True)
        action = self._actions.add_parser(name, help=help, description=help)
        self._actions.metavar = "{" + ",".join(self._actions.choices) + "}"
        if lists:
            action.add_argument("--json", action="store_true", help="print one JSON object a line")
        return action

    def execute(self, *args: Any, **options: Any) -> str | None:
        if self.needs_database:
            require_installation()
        with acting(operator_name, "command"):
            return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        getattr(self, f"handle_{options['action']}")(**options)

    def progress(self, parts: Sequence[Part], label: str) -> Iterator[Part]:
        """Go through the parts. A terminal is shown how far that has come."""
        if not self.stderr.isatty():
            return iter(parts)
        from rich.console import Console
        from rich.progress import track

        return iter(track(parts, label, console=Console(stderr=True), transient=True))

    def listing(
        self, rows: Iterable[Mapping[str, Any]], as_json: bool, columns: Sequence[str] = (), empty: str = ""
    ) -> None:
        """Print whole rows as JSON lines, or `columns` of them (all by default) as a table."""
        if as_json:
            for row in rows:
                self.stdout.write(json.dumps(row, default=_json_value))
            return
        rows = list(rows)
        if not rows:
            if empty:
                self.stderr.write(empty, style_func=str)
            return
        columns = columns or list(rows[0])
        table = [[name.upper() for name in columns], *([_cell(row[name]) for name in columns] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            self.stdout.write("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"found {text!r}; expected NAME=VALUE")
    return name, value


def find_tenant(slug: str) -> Tenant:
    tenant = Tenant.objects.filter(slug=slug).first()
    if tenant is None:
        similar = get_close_matches(slug.lower(), Tenant.objects.values_list("slug", flat=True), n=1)
        advice = f"did you mean {similar[0]}?" if similar else "`farend tenant add` makes one"
        raise CommandError(f"there is no tenant {slug!r}; {advice}")
    return tenant


def of_tenant(rows: QuerySet[Row], slug: str | None) -> QuerySet[Row]:
    """The rows of the tenant that the user named, or all of them."""
    rows = rows.select_related("tenant")
    return rows if slug is None else rows.filter(tenant=find_tenant(slug))


def save(row: Model) -> None:
    """Save a row if it passes the checks that the admin's form would make."""
    try:
        row.full_clean()
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise CommandError(messages[0] if field == NON_FIELD_ERRORS else f"{field}: {messages[0]}") from error
    row.save()


def _json_value(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _cell(value: object) -> str:
    match value:
        case None | "" | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        case list() | tuple():
            return ",".join(map(_cell, value))
    # Callers choose some of this text, and must not be able to steer the terminal with it.
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))
