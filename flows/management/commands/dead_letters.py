import mimetypes
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db.models import QuerySet

from flows.delivery.queue import dead_letters
from flows.journal.terminal import harmless
from flows.message.body import JSON
from flows.models import Message
from flows.models.journal import Outcome
from flows.models.message import State
from tenants.management import base

BATCH = 200
FILTERS = ("tenant", "flow", "outcome", "reason")


class Command(base.Command):
    help = "List the messages that were given up or parked, and decide what becomes of them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_filters(self.add_action(parser, "list", "List dead letters, oldest first.", lists=True))
        retry = self.add_action(parser, "retry", "Queue them again on the live version. A parked write is sent again.")
        retry.add_argument("ids", nargs="*", metavar="ID")
        retry.add_argument("--all", action="store_true", help="every dead letter that is not parked")
        _add_filters(retry)
        resolve = self.add_action(
            parser, "resolve", "Say that a parked write arrived. The flow goes on after its step."
        )
        discard = self.add_action(parser, "discard", "Forget them. Their journal rows stay.")
        for action in (resolve, discard):
            action.add_argument("ids", nargs="+", metavar="ID")
        resolve.add_argument("--reply", metavar="FILE", help="what the far end answered; - reads standard input")
        resolve.add_argument("--content-type", metavar="TYPE", help="if the file's name does not tell; JSON by default")
        resolve.add_argument("--status", type=int, help="the reply's status; 200 by default")
        resolve.add_argument("--header", action="append", type=base.pair, metavar="NAME=VALUE", help="of the reply")
        for action in (retry, resolve):
            about = "the write to decide, if several are in doubt; may be repeated, and '*' stands for all"
            action.add_argument("--step", action="append", default=[], metavar="PLACE", help=about)

    def handle_list(self, **options: Any) -> None:
        rows = map(dead_letters.describe, _filtered(options).iterator())
        columns = ("id", "tenant", "flow", "state", "outcome", "since", "reason")
        self.listing(rows, options["json"], columns, "There are no dead letters.")

    def handle_retry(self, **options: Any) -> None:
        filtered = options["all"] or any(options[name] for name in FILTERS)
        if filtered == bool(options["ids"]):
            raise CommandError("name the dead letters to retry either by their ids, or by filters or --all")
        retry = partial(dead_letters.retry, steps=tuple(options["step"]))
        if not filtered:
            self.decide(retry, _named(options["ids"]), "Queued again")
            return
        # Sending a write in doubt again is a decision, which a filter must not make by accident.
        matching = _filtered(options)
        chosen = matching if options["outcome"] == Outcome.UNKNOWN else matching.exclude(state=State.PARKED)
        if options["step"] not in ([], ["*"]):
            raise CommandError("a step belongs to one message; name that by its ID")
        ids = [each.id for each in chosen.iterator() if options["step"] or len(dead_letters.in_doubt(each)) <= 1]
        self.apply(retry, ids, "Queued again")
        if parked := matching.filter(state=State.PARKED).count():
            self.stderr.write(f"Left parked: {parked}. Retry or resolve those by their ids.", style_func=str)

    def handle_resolve(self, **options: Any) -> None:
        action: Callable[[list[str]], int] = partial(dead_letters.resolve, steps=tuple(options["step"]))
        if options["reply"] is not None:
            if len(options["ids"]) > 1 or len(options["step"]) > 1:
                raise CommandError("a reply belongs to one message; name only one ID, and one step")
            action = partial(dead_letters.resolve_with, _given(options))
        elif any(options[name] is not None for name in ("content_type", "status", "header")):
            raise CommandError("--content-type, --status and --header describe a --reply, and there is none")
        self.decide(action, _named(options["ids"]), "Resolved")

    def handle_discard(self, **options: Any) -> None:
        self.apply(dead_letters.discard, _named(options["ids"]), "Discarded")

    def decide(self, action: Callable[[list[str]], int], ids: list[str], done: str) -> None:
        """A message with several writes in doubt stays parked until the last is decided."""
        several = [each for each in map(dead_letters.find, ids) if each and len(dead_letters.in_doubt(each)) > 1]
        self.apply(action, ids, "Decided" if several else done)
        for message in several:
            if left := [entry.place for entry in dead_letters.in_doubt(message)]:
                self.stdout.write(harmless(f"{message.id} stays parked for {', '.join(left)}"))

    def apply(self, action: Callable[[list[str]], int], ids: list[str], done: str) -> None:
        count = 0
        for start in range(0, len(ids), BATCH):
            try:
                count += action(ids[start : start + BATCH])
            except dead_letters.DeadLetterError as error:
                raise CommandError(str(error)) from error
            if self.stderr.isatty() and len(ids) > BATCH:
                self.stderr.write(f"{count} of {len(ids)}", ending="\r", style_func=str)
        self.stdout.write(f"{done}: {count}".ljust(24 * self.stdout.isatty()))


def _add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--tenant")
    parser.add_argument("--flow", help="FLOW or TENANT/FLOW")
    parser.add_argument("--outcome", choices=[Outcome.REJECTED.value, Outcome.FAILED.value, Outcome.UNKNOWN.value])
    parser.add_argument("--reason", help="text that the reason contains")


def _filtered(options: dict[str, Any]) -> QuerySet[Message]:
    if options["tenant"]:
        base.find_tenant(options["tenant"])
    flow_field = "lane" if "/" in (options["flow"] or "") else "flow"
    lookups = zip(("tenant", flow_field, "outcome", "reason__icontains"), FILTERS, strict=True)
    conditions = {lookup: options[name] for lookup, name in lookups if options[name]}
    return dead_letters.dead_letters().filter(**conditions).order_by("given_up")


def _given(options: dict[str, Any]) -> dead_letters.Given:
    name, status = options["reply"], options["status"]
    return dead_letters.Given(
        sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes(),
        options["content_type"] or mimetypes.guess_type(name)[0] or JSON,
        200 if status is None else status,
        options["header"] or (),
        "".join(options["step"]),
    )


def _named(ids: list[str]) -> list[str]:
    found = []
    for some_id in ids:
        message = dead_letters.find(some_id)
        if message is None:
            raise CommandError(f"there is no dead letter {some_id!r}; `farend dead_letters list` shows them")
        found.append(message.id)
    return found
