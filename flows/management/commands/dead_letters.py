import mimetypes
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db.models import QuerySet

from flows.delivery import bulk
from flows.delivery.queue import dead_letters, groups
from flows.journal.parked import parked_csv
from flows.journal.search import read_since
from flows.journal.terminal import harmless
from flows.management import selection
from flows.message.body import JSON
from flows.models import Message
from flows.models.journal import Outcome
from flows.models.message import State
from tenants.management import base

BATCH = 200
FILTERS = ("tenant", "flow", "state", "outcome", "reason", "until")


class Command(base.Command):
    help = "List the messages that were given up or parked, and decide what becomes of them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_filters(self.add_action(parser, "list", "List dead letters, oldest first.", lists=True))
        _add_filters(self.add_action(parser, "export", "Print the writes of parked messages as CSV, masked."))
        retry = self.add_action(parser, "retry", "Queue them again on the live version. A parked write is sent again.")
        resolve = self.add_action(
            parser, "resolve", "Say that a parked write arrived. The flow goes on after its step."
        )
        discard = self.add_action(parser, "discard", "Forget them. Their journal rows stay.")
        everything = {retry: "that is not parked", resolve: "with a write in doubt", discard: "there is"}
        for action, which in everything.items():
            action.add_argument("ids", nargs="*", metavar="ID")
            action.add_argument("--all", action="store_true", help=f"every dead letter {which}")
            action.add_argument("--yes", action="store_true", help="do not ask before deciding a group")
            _add_filters(action)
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

    def handle_export(self, **options: Any) -> None:
        for text in parked_csv(_filtered(options)):
            self.stdout.write(text, ending="")

    def handle_retry(self, **options: Any) -> None:
        if not selection.is_filtered(options, FILTERS, "the dead letters to retry"):
            self.decide(
                partial(dead_letters.retry, steps=tuple(options["step"])), _named(options["ids"]), "Queued again"
            )
            return
        matching = _filtered(options)
        # `--outcome unknown` is a confirmation in itself, and scripts rely on that.
        is_sure = options["state"] != State.PARKED
        self.decide_group(groups.to_retry(matching, options), "Queued again", options, is_sure)
        if parked := matching.filter(state=State.PARKED).count():
            self.stderr.write(f"Left parked: {parked}. Retry or resolve those by their ids.", style_func=str)

    def handle_resolve(self, **options: Any) -> None:
        action: Callable[[list[str]], int] = partial(dead_letters.resolve, steps=tuple(options["step"]))
        is_group = selection.is_filtered(options, FILTERS, "the messages to resolve")
        if options["reply"] is not None:
            if len(options["ids"]) != 1 or len(options["step"]) > 1:
                raise CommandError("a reply belongs to one message; name only one ID, and one step")
            action = partial(dead_letters.resolve_with, _given(options))
        elif any(options[name] is not None for name in ("content_type", "status", "header")):
            raise CommandError("--content-type, --status and --header describe a --reply, and there is none")
        if not is_group:
            self.decide(action, _named(options["ids"]), "Resolved")
            return
        parked = _filtered(options).filter(state=State.PARKED)
        self.decide_group(parked, "Resolved", options)
        if left := parked.count():
            self.stderr.write(f"Left parked: {left}. Retry or resolve those by their ids.", style_func=str)

    def handle_discard(self, **options: Any) -> None:
        if selection.is_filtered(options, FILTERS, "the dead letters to discard"):
            self.decide_group(_filtered(options), "Discarded", options)
        else:
            self.apply(dead_letters.discard, _named(options["ids"]), "Discarded")

    def decide_group(
        self, letters: QuerySet[Message], done: str, options: dict[str, Any], is_sure: bool = False
    ) -> None:
        steps = tuple(options.get("step", ()))
        plan = groups.plan(letters, options["action"], steps)
        if plan.several:
            advice = "name one with --step PLACE, or all with --step '*'"
            self.stderr.write(f"Passed over, with several writes in doubt: {plan.several}; {advice}.", style_func=str)
        if plan.seen and not (is_sure or options["yes"]):
            self.confirm(plan.consequence)
        self.report(bulk.carry_out(plan, steps), len(plan.seen), done)

    def confirm(self, consequence: str) -> None:
        if not sys.stdin.isatty():
            raise CommandError(f"nothing was changed. {consequence} Add --yes to go on.")
        self.stderr.write(f"{consequence} Type yes to go on: ", ending="", style_func=str)
        self.stderr.flush()
        if sys.stdin.readline().strip().lower() != "yes":
            raise CommandError("nothing was changed")

    def decide(self, action: Callable[[list[str]], int], ids: list[str], done: str) -> None:
        """A message with several writes in doubt stays parked until the last is decided."""
        several = [each for each in map(dead_letters.find, ids) if each and len(dead_letters.in_doubt(each)) > 1]
        self.apply(action, ids, "Decided" if several else done)
        for message in several:
            if left := [entry.place for entry in dead_letters.in_doubt(message)]:
                self.stdout.write(harmless(f"{message.id} stays parked for {', '.join(left)}"))

    def apply(self, action: Callable[[list[str]], int], ids: list[str], done: str) -> None:
        self.report((action(ids[start : start + BATCH]) for start in range(0, len(ids), BATCH)), len(ids), done)

    def report(self, batches: Iterator[int], total: int, done: str) -> None:
        count = 0
        try:
            for changed in batches:
                count += changed
                if self.stderr.isatty() and total > BATCH:
                    self.stderr.write(f"{count} of {total}", ending="\r", style_func=str)
        except dead_letters.DeadLetterError as error:
            raise CommandError(str(error)) from error
        self.stdout.write(f"{done}: {count}".ljust(24 * self.stdout.isatty()))


def _add_filters(parser: ArgumentParser) -> None:
    selection.add_flow_filters(parser)
    parser.add_argument("--state", choices=groups.STATES)
    parser.add_argument("--outcome", choices=[Outcome.REJECTED.value, Outcome.FAILED.value, Outcome.UNKNOWN.value])
    parser.add_argument("--reason", help="text that the reason contains")
    parser.add_argument("--until", metavar="TIME", help="given up by then, as in 2h or 2027-01-31T08:00Z")


def _filtered(options: dict[str, Any]) -> QuerySet[Message]:
    try:
        until = read_since(options["until"]) if options["until"] else None
    except ValueError as error:
        raise CommandError(f"--until: {error}") from error
    letters = dead_letters.dead_letters().filter(**selection.flow_conditions(options))
    return groups.matching(letters, options | {"reason": options["reason"] or None, "until": until}).order_by(
        "given_up"
    )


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
