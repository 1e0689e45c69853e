"""What a person can do with the queue: pause a flow, and hurry or cancel its messages."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q

from flows.delivery.health import table
from flows.delivery.queue import cancellation
from flows.delivery.queue.dead_letters import record_each_flow
from flows.delivery.queue.waiting import QUEUED, Waiting
from flows.delivery.store.session import Session, writing
from flows.models import Flow, Message
from flows.models.message import State
from tenants import audit, revision

BATCH = 200
# For rows that another transaction has locked.
_LOCK_TRIES, _LOCK_PAUSE = 10, 0.05
# Why each action may leave a message alone.
NOT_HURRIED = "running, or behind an earlier message of the same order key"
NOT_CANCELLED = "running, or ended meanwhile"


class Counts(NamedTuple):
    changed: int
    left: int


@transaction.atomic
def set_paused(flow: Flow, paused: bool) -> bool:
    """False if it was so already."""
    revision.bump()
    if changed := Flow.objects.filter(pk=flow.pk, paused=not paused).update(paused=paused):
        audit.record(flow.tenant, "flow.paused" if paused else "flow.resumed", flow.name, flow=flow.name)
    return bool(changed)


def retry_now(chosen: Iterable[Waiting]) -> Counts:
    """Ends each one's backoff. Of a flow's that a far end holds, the first is sent, and the rest follow if it arrives.

    Sending them all could put them all in doubt.
    """
    numbers, held, left = [], set(), 0
    trials: dict[tuple[table.Name, str], int] = {}
    for each in chosen:
        message = each.message
        if message.state != State.WAITING:
            left += 1
            continue
        numbers.append(message.seq)
        if each.hold and not each.rest:
            trials.setdefault(((message.tenant, each.hold.far_end), message.flow), message.seq)
        if each.hold and each.hold.wakes:
            held.add(message.seq)
    changed = _in_batches(numbers, partial(_hurry, held=held))
    for (name, flow), seq in trials.items():
        with writing() as session, table.changing(session, name) as (_, outage):
            outage.ask_for(flow, seq)
    return Counts(changed, left)


def notes_on_hurrying(chosen: Sequence[Waiting]) -> list[str]:
    """Why some of them will not be tried at once."""
    rests = sorted({(each.message.lane, each.rest) for each in chosen if each.rest})
    notes = [f"No message of {full_name} is tried yet: {rest}." for full_name, rest in rests]
    if sum(bool(each.hold and not each.rest) for each in chosen) > 1:
        notes.append("Of those that a far end holds, one of each flow is sent now. The rest follow if it arrives.")
    return notes


def cancel(chosen: Iterable[Waiting]) -> Counts:
    """Newest first, or each batch would set free the next message of an order key before its own turn came."""
    numbers = sorted({each.seq for each in chosen}, reverse=True)
    changed = _in_batches(numbers, partial(_cancel, terms_of=cache(cancellation.terms_of)))
    return Counts(changed, len(numbers) - changed)


def _hurry(session: Session, numbers: list[int], held: set[int]) -> int:
    messages = _locked(numbers, Q(state=State.WAITING))
    table.wake(Message.objects.filter(seq__in=[each.seq for each in messages if each.seq not in held]))
    record_each_flow("message.hurried", messages)
    return len(messages)


def _cancel(session: Session, numbers: list[int], terms_of: cancellation.TermsOf) -> int:
    # One whose lease has run out is taken over, as a worker would take it.
    messages = _locked(numbers, QUEUED & (~Q(state=State.RUNNING) | Q(due__lte=session.now)))
    cancellation.cancel(session, messages, terms_of)
    record_each_flow("message.cancelled", messages)
    return len(messages)


def _in_batches(numbers: list[int], work: Callable[[Session, list[int]], int]) -> int:
    count, took = 0, 0.0
    for start in range(0, len(numbers), BATCH):
        time.sleep(took)  # Leave the database to deliveries for at least half of the time.
        began = time.monotonic()
        with writing(serial=True) as session:
            count += work(session, numbers[start : start + BATCH])
        took = time.monotonic() - began
    return count


def _locked(numbers: list[int], condition: Q) -> list[Message]:
    """It never waits for a lock, so it cannot deadlock with a worker that claims or wakes the same rows."""
    wanted = Message.objects.filter(condition, seq__in=numbers).defer("payload", "answer").order_by("seq")
    for _ in range(_LOCK_TRIES):
        messages = list(wanted.select_for_update(skip_locked=True))
        if len(messages) == len(numbers) or len(messages) == wanted.count():
            break
        time.sleep(_LOCK_PAUSE)
    return messages
