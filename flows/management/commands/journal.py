import time
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from flows.journal.description import describe, summarize
from flows.journal.follow import Follower
from flows.journal.search import Search, read_since
from flows.journal.terminal import in_full, one_line
from flows.models.journal import Delivery, Outcome
from tenants.management import base

COLUMNS = ("started", "id", "tenant", "flow", "version", "door", "outcome", "status", "ms", "dedup_key")
MAX_LIMIT = 1_000_000


class Command(base.Command):
    help = "Read the journal of deliveries."

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_filters(self.add_action(parser, "list", "List deliveries, newest first.", lists=True), limit=50)
        show = self.add_action(parser, "show", "Show one delivery, with what each far end was sent and answered.")
        show.add_argument("id", metavar="ID")
        form = show.add_mutually_exclusive_group()
        form.add_argument("--json", action="store_true", help="print one JSON object")
        form.add_argument("--as-test", action="store_true", help="print it as a Test section, masked")
        _add_filters(
            self.add_action(parser, "tail", "Print deliveries as they end, until Ctrl-C.", lists=True), limit=10
        )

    def handle_list(self, **options: Any) -> None:
        rows = _search(options).newest(options["limit"])
        self.listing(map(summarize, rows), options["json"], COLUMNS, empty="No delivery matches.")

    def handle_show(self, **options: Any) -> None:
        row = Delivery.objects.filter(id=options["id"].strip().lower()).first()
        if row is None:
            raise CommandError(f"the journal has no delivery {options['id']!r}; `farend journal list --key` finds keys")
        if options["as_test"]:
            self.stdout.write(_as_test(row))
        elif options["json"]:
            self.listing([describe(row)], as_json=True)
        else:
            self.stdout.write(in_full(describe(row)))

    def handle_tail(self, **options: Any) -> None:
        search = _search(options)
        follower = Follower(search, time.time())
        rows = search.newest(options["limit"])[::-1]
        first = {row.id for row in rows}
        while True:
            if options["json"]:
                self.listing(map(summarize, rows), as_json=True)
            else:
                self.stdout.writelines(one_line(summarize(row)) + "\n" for row in rows)
            self.stdout.flush()
            time.sleep(0.5)
            rows = [row for row in follower.new_rows(time.time()) if row.id not in first]


def _as_test(row: Delivery) -> str:
    from flows.testing.as_test import as_test  # the compiler and the engine, which reading needs neither of
    from flows.testing.recorded import NotRepeatable

    try:
        return as_test(row)
    except NotRepeatable as reason:
        raise CommandError(f"this delivery cannot be made a test: {reason}") from reason


def _add_filters(parser: ArgumentParser, limit: int) -> None:
    parser.add_argument("--tenant", default="")
    parser.add_argument("--flow", default="", help="a name, or TENANT/FLOW")
    parser.add_argument("--outcome", default="", choices=Outcome.values)
    parser.add_argument("--key", default="", help="a dedup key, a correlation key, or a message's id")
    parser.add_argument("--swallowed", action="store_true", help="only those in which on_error swallowed an error")
    parser.add_argument("--since", help="such as 2h or 2027-01-31T08:00Z")
    parser.add_argument("--limit", type=int, default=limit, help=f"how many of the newest (default {limit})")


def _search(options: dict[str, Any]) -> Search:
    if not 0 <= options["limit"] <= MAX_LIMIT:
        raise CommandError(f"--limit is between 0 and {MAX_LIMIT:,}")
    try:
        since = read_since(options["since"]) if options["since"] else None
    except ValueError as error:
        raise CommandError(f"--since: {error}") from error
    owner, _, flow = options["flow"].rpartition("/")
    if tenant := options["tenant"] or owner:
        base.find_tenant(tenant)
    if owner not in ("", tenant):
        raise CommandError("--tenant and --flow name different tenants")
    return Search(tenant, flow, options["outcome"], options["key"], options["swallowed"], since)
