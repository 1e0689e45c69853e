"""An outage as its row holds it. All nodes change it under that row's lock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.db.models import Case, F, QuerySet, When
from msgspec import msgpack

from flows.delivery.health.outage import FIRST_BATCH, LARGEST_BATCH, Outage
from flows.delivery.store.session import Session
from flows.models import FarEnd, Message
from flows.models.message import State
from tenants.crypto import seal, unseal

Name = tuple[str, str]  # a tenant, and one of its far ends
_decode = msgpack.Decoder(Outage).decode


class Seen(NamedTuple):
    version: int
    outage: Outage | None


def outage_of(row: FarEnd) -> Outage | None:
    return _decode(unseal(row.outage)) if row.outage else None


def read(names: list[Name]) -> dict[Name, Seen]:
    found = {name: FarEnd.objects.filter(tenant=name[0], name=name[1]).first() for name in names}
    return {name: Seen(row.version, outage_of(row)) if row else Seen(0, None) for name, row in found.items()}


@contextmanager
def changing(session: Session, name: Name) -> Iterator[tuple[FarEnd, Outage]]:
    """Afterwards the messages whose wait is over are woken, and the row is saved if it has changed."""
    rows, now = FarEnd.objects.select_for_update().filter(tenant=name[0], name=name[1]), session.now
    if (row := rows.first()) is None:
        FarEnd.objects.bulk_create([FarEnd(tenant=name[0], name=name[1], since=now)], ignore_conflicts=True)
        row = rows.get()
    outage = outage_of(row) or Outage()
    before = (msgpack.encode(outage), row.state, row.error, row.failed)
    yield row, outage
    _wake(name, outage, now)
    state, is_over = outage.state(now), not outage.flows and outage.paused_until <= now
    if state != row.state and {state, row.state} != {"down", "failing"}:
        row.since = now
    row.state = state
    if (msgpack.encode(outage), row.state, row.error, row.failed) != before or (is_over and row.outage):
        row.outage, row.version = None if is_over else seal(msgpack.encode(outage)), row.version + 1
        row.save()


def change(session: Session, name: Name, work: Callable[[Outage, float], object], error: str = "") -> Seen:
    with changing(session, name) as (row, outage):
        work(outage, session.now)
        if error:
            row.error, row.failed = error, session.now
    return Seen(row.version, outage if row.outage else None)


def waiting_for(name: Name, flow: str) -> QuerySet[Message]:
    """Those that it holds, and those that have failed there and back off. Oldest first."""
    messages = Message.objects.filter(lane=f"{name[0]}/{flow}", awaits=name[1], awaits__isnull=False)
    return messages.filter(state=State.WAITING).exclude(due=F("accepted")).order_by("seq")


def wake(messages: QuerySet[Message]) -> int:
    """They go before all that came later. One that has failed keeps its far end, so as not to count there again."""
    awaits = Case(When(attempts__gt=0, then="awaits"))
    return messages.filter(state=State.WAITING).update(due=F("accepted"), awaits=awaits)


def _wake(name: Name, outage: Outage, now: float) -> None:
    for flow, each in list(outage.flows.items()):
        if not each.shut and outage.paused_until <= now:
            size = max(each.batch, FIRST_BATCH)
            batch = list(waiting_for(name, flow).values_list("seq", flat=True)[:size])
            wake(Message.objects.filter(seq__in=batch))
            each.batch = min(2 * size, LARGEST_BATCH)
            if len(batch) < size:
                del outage.flows[flow]


def try_now(session: Session, name: Name) -> None:
    """Ends a pause, probes, and sends one real message whatever the probe says."""
    change(session, name, Outage.try_now)
