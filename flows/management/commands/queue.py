from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from django.core.management import CommandError

from flows.delivery.queue import control, waiting
from flows.delivery.queue.waiting import Waiting
from flows.management import selection
from flows.management.publishing import find_flow
from flows.models.message import State
from tenants.management import base

FILTERS = ("tenant", "flow", "state", "reason")


class Command(base.Command):
    help = "List the messages that wait, hurry or cancel them, and pause a flow's queue."

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_filters(self.add_action(parser, "list", "List queued messages, oldest first.", lists=True))
        pause = self.add_action(parser, "pause", "Let a flow's queue rest. It still accepts messages.")
        resume = self.add_action(parser, "resume", "Let a paused flow's queue go on.")
        for action in (pause, resume):
            action.add_argument("flow", metavar="TENANT/FLOW")
        retry_now = self.add_action(parser, "retry_now", "Try them now, whatever their backoff.")
        cancel = self.add_action(parser, "cancel", "Take them out of the queue. Writes that were sent stay sent.")
        for action in (retry_now, cancel):
            action.add_argument("ids", nargs="*", metavar="ID")
            action.add_argument("--all", action="store_true", help="every queued message")
            _add_filters(action)

    def handle_list(self, **options: Any) -> None:
        rows = map(Waiting.describe, _filtered(options))
        columns = ("id", "tenant", "flow", "state", "attempts", "due", "reason")
        self.listing(rows, options["json"], columns, "No messages are queued.")
        if not options["json"]:
            for flow in selection.flows(options).filter(paused=True):
                self.note(f"{flow} is paused.")

    def handle_pause(self, **options: Any) -> None:
        flow = find_flow(options["flow"])
        control.set_paused(flow, True)
        self.stdout.write(f"{flow} is paused. Its queue accepts messages and rests; sync callers are still served.")

    def handle_resume(self, **options: Any) -> None:
        flow = find_flow(options["flow"])
        self.stdout.write(f"{flow} is resumed." if control.set_paused(flow, False) else f"{flow} was not paused.")

    def handle_retry_now(self, **options: Any) -> None:
        chosen = list(_chosen(options, "retry"))
        for each in chosen if options["ids"] else ():
            if each.message.state != State.WAITING:
                raise CommandError(f"{each.message.id} cannot be tried now: {each.reason}")
        counts = control.retry_now(chosen)
        self.stdout.write(f"Hurried: {counts.changed}")
        if counts.left:
            self.note(f"Left alone: {counts.left} ({control.NOT_HURRIED}).")
        for note in control.notes_on_hurrying(chosen):
            self.note(note)

    def handle_cancel(self, **options: Any) -> None:
        counts = control.cancel(_chosen(options, "cancel"))
        self.stdout.write(f"Cancelled: {counts.changed}")
        if counts.left:
            problem = f"{counts.left} ({control.NOT_CANCELLED}); pause the flow to stop them, and cancel again"
            if options["ids"]:
                raise CommandError(f"not cancelled: {problem}")
            self.note(f"Not cancelled: {problem}.")

    def note(self, text: str) -> None:
        self.stderr.write(text, style_func=str)


def _add_filters(parser: ArgumentParser) -> None:
    selection.add_flow_filters(parser)
    parser.add_argument("--state", choices=waiting.STATES)
    parser.add_argument("--reason", help="text that the reason contains")


def _filtered(options: dict[str, Any]) -> Iterable[Waiting]:
    conditions = selection.flow_conditions(options) | ({"state": options["state"]} if options["state"] else {})
    return waiting.explained(waiting.queued(**conditions), options["reason"] or "")


def _chosen(options: dict[str, Any], verb: str) -> Iterable[Waiting]:
    if selection.is_filtered(options, FILTERS, f"the messages to {verb}"):
        if options["flow"] and not selection.flows(options).exists():
            raise CommandError(f"there is no flow {options['flow']!r}")
        return _filtered(options)
    for some_id in options["ids"]:
        if not waiting.named([some_id]).exists():
            raise CommandError(f"there is no queued message {some_id!r}; `farend queue list` shows them")
    return waiting.explained(waiting.named(options["ids"]))
