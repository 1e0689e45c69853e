"""The right to run a message: how a worker gets it from the queue, and how it ends without an attempt."""

from time import monotonic

from django.conf import settings
from django.db.models import F
from msgspec import Struct, field
from msgspec.structs import replace

from flows.delivery.queue.causes import REASON_LENGTH, cause_in
from flows.delivery.recording.row import column
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.models import Message
from flows.models.message import State


class Claim(Struct, gc=False):
    """The right to run one attempt of a message."""

    message: str
    epoch: int
    attempt: int
    accepted: float
    mode: str = "sync"
    deduplicated: bool = True
    order_key: bytes | None = None
    previous: str | None = None
    awaits: str | None = None  # The far end that held it, or at which it failed.
    is_trial: bool = False  # It is sent to see whether that far end is back.
    first_write: str | None = None  # The place whose intent is on disk with this very claim.
    made: float = field(default_factory=monotonic)  # Before its commit.


class Ask(Struct):
    """So many of a flow's due messages. Those that have yet to start get `version_id`, and its `first_write`."""

    full_name: str
    count: int
    cap: int | None
    version_id: int | None = None
    first_write: str | None = None
    made: float = field(default_factory=monotonic)


class Taken(Struct, gc=False):
    seq: int
    id: str
    mode: str
    epoch: int
    attempts: int
    accepted: float
    version_id: int | None
    dedup: bytes | None
    order_key: bytes | None
    last_delivery: str | None
    awaits: str | None
    first_write: str | None
    lease_end: float
    size: int
    payload: bytes | None
    made: float = field(default_factory=monotonic)


def seconds_until_due() -> list[tuple[str, float]]:
    session = Session()
    return [(full_name, due - session.now) for full_name, due in session.query(sql.FIRST_DUE_BY_FLOW)]


def claim_each(session: Session, asks: list[Ask]) -> list[list[Taken]]:
    return [claim_due(session, ask) for ask in asks]


def claim_due(session: Session, ask: Ask) -> list[Taken]:
    if monotonic() > ask.made + settings.FAREND_LEASE / 2:
        return []  # Whatever held this up has held up the renewals too, so it would take messages that still run.
    now, lease_end, count = session.now, session.now + settings.FAREND_LEASE, ask.count
    if ask.cap is not None:
        # The flow's own limit holds across all workers. No lease ends later than one taken about now.
        [(running,)] = session.query(sql.COUNT_RUNNING, ask.full_name, now, lease_end + 60)
        count = max(0, min(count, ask.cap - running))
    rows = session.query(sql.CLAIM_DUE, lease_end, ask.first_write, ask.version_id, ask.full_name, now, count)
    return [Taken(*row) for row in sorted(rows)]


def shared_out(taken: list[Taken], flow: ReadyFlow) -> list[Taken]:
    """Give each message that has yet to start the live version or the canary."""
    chosen = {each.seq: flow.version_for(each.dedup, each.id).version_id for each in taken if each.version_id is None}
    for version_id in set(chosen.values()):
        Message.objects.filter(seq__in=[seq for seq in chosen if chosen[seq] == version_id]).update(
            version_id=version_id
        )
    return [replace(each, version_id=chosen.get(each.seq, each.version_id)) for each in taken]


def release(session: Session, claims: list[Claim]) -> None:
    """End the lease of an attempt that sent nothing and could not commit, so that a resend need not wait for it."""
    session.change(sql.RENEW_LEASES, [(claim.message, claim.epoch, session.now) for claim in claims])
    unsend(session, [claim.message for claim in claims if claim.first_write])


def unsend(_: Session, messages: list[str]) -> None:
    """Takes back the intent that came with a first claim."""
    Message.objects.filter(id__in=messages, epoch=1).update(first_write=None)


def give_back(session: Session, claims: list[list[Taken]]) -> None:
    """A claim may be on disk although its commit failed. That must cost no attempt, and no wait for the lease."""
    for taken in claims:
        messages = Message.objects.filter(seq__in=[each.seq for each in taken])
        list(messages.select_for_update().values_list("seq"))  # Waits for a commit that is still under way.
        # Had our claim not committed, the next would have the same epoch. Only the lease's end tells them apart.
        ours = messages.filter(state=State.RUNNING, due=taken[0].lease_end)
        ours.filter(epoch=1).update(first_write=None)
        ours.update(state=State.WAITING, due=session.now, attempts=F("attempts") - 1)


def give_up(session: Session, taken: Taken, reason: str) -> None:
    if taken.epoch == 1:
        unsend(session, [taken.id])
    # With the old epoch, a renewal that is on its way would make the dead letter due again.
    Message.objects.filter(seq=taken.seq, epoch=taken.epoch).update(
        epoch=taken.epoch + 1,
        state=State.DEAD,
        due=None,
        given_up=session.now,
        outcome="failed",
        reason=column(reason, REASON_LENGTH),
        cause=cause_in(column(reason, REASON_LENGTH)),
    )
