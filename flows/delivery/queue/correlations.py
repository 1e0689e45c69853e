"""Opening, closing and timing out correlations. Each function here runs inside the writer's transaction."""

from typing import NamedTuple

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet

from flows.delivery.store.session import Session
from flows.delivery.store.transaction import LeaseLost
from flows.engine.errors import FlowError
from flows.message.storage import unpack
from flows.message.values import Value
from flows.models import Correlation, Message
from flows.models.correlation import CorrelationState as State
from tenants.crypto import unseal


class Hold(NamedTuple):
    """A closing delivery's right to settle a correlation. `value` is what the flow reads as `correlation`."""

    pk: int
    opener: str
    value: dict[str, Value]


def state_of(correlation: Correlation) -> dict[str, Value]:
    value: dict[str, Value] = unpack(unseal(correlation.payload))
    return value


def open_correlation(session: Session, new: Correlation, seconds: float) -> bool:
    """False if another message has it open."""
    new.pk, new.state, new.deadline = None, State.OPEN, session.now + seconds
    Correlation.objects.bulk_create([new], ignore_conflicts=True)
    old = Correlation.objects.select_for_update().only("message", "state").get(key=new.key)
    if old.message == new.message and old.state != State.CANCELLED:
        return True
    if old.state == State.OPEN:
        return False
    new.pk = old.pk
    new.save(force_update=True)
    return True


def hold(session: Session, key: bytes, closer: str, accepted: float | None) -> Hold | str:
    """A Hold, or why there is none: "unknown", "busy", or the state that it has ended in."""
    row = Correlation.objects.select_for_update().filter(key=key).first()
    if row is None or row.state == State.CANCELLED:
        return "unknown"
    if row.state != State.OPEN:
        return row.state
    if row.held_until > session.now:
        return "busy"
    if (accepted or session.now) > row.deadline:
        return State.OVERDUE
    Correlation.objects.filter(pk=row.pk).update(closer=closer, held_until=session.now + settings.FAREND_LEASE)
    return Hold(row.pk, row.opener, state_of(row))


def refusal(why: str) -> FlowError:
    if why == "unknown":
        # On the queue, the reply may simply be ahead of the message that opens it.
        return FlowError("correlation", "no correlation has this key", status=404, outcome="rejected", retryable=True)
    if why == State.OVERDUE:
        return FlowError("correlation", "the correlation's deadline has passed", status=410, outcome="rejected")
    return FlowError("correlation", "the correlation is already settled", status=409, outcome="rejected")


def let_go(session: Session, pk: int, closer: str, settled: bool) -> None:
    held = Correlation.objects.filter(pk=pk, closer=closer, state=State.OPEN)
    if not settled:
        held.update(closer=None, held_until=0)
    elif not held.update(state=State.SETTLED, ended=session.now):
        raise LeaseLost


def cancel(session: Session, message_id: str, keys: list[bytes] | None = None) -> None:
    """Cancel those with these keys that the message has open, or all that it has open."""
    cancel_all(session, [message_id], keys)


def cancel_all(session: Session, messages: list[str], keys: list[bytes] | None = None) -> None:
    rows = Correlation.objects.filter(message__in=messages, state=State.OPEN, held_until__lte=session.now)
    (rows if keys is None else rows.filter(key__in=keys)).update(state=State.CANCELLED, ended=session.now)


def overdue(now: float) -> QuerySet[Correlation]:
    """Open past their deadline, with no reply under way that came in time."""
    replies = Message.objects.filter(
        Q(closes=OuterRef("key"), closes__isnull=False), accepted__lte=OuterRef("deadline"), given_up=None
    )
    return Correlation.objects.filter(~Exists(replies), state=State.OPEN, deadline__lt=now, held_until__lte=now)
