"""Takes messages in: a new one gets a row, and a duplicate learns what became of the first."""

from typing import Any, NamedTuple

from django.conf import settings
from msgspec import Struct

from connectors.file_place import FilePlace
from flows.delivery.arrival import Arrival
from flows.delivery.ids import correlation_digest, dedup_digest, key_digest
from flows.delivery.incoming import unsealed
from flows.delivery.queue.claims import Claim
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.sql import JournalRow, Row
from flows.engine.errors import FlowError
from flows.models import Effect, Message
from flows.models.message import CANCELLED, Mode, State


class Admission(Struct, gc=False):
    """A message that asks for a row. `row` is a journal row to write with it, if it proves to be new."""

    id: str
    tenant: str
    flow: str
    full_name: str
    queued: bool
    payload: bytes
    version_id: int | None = None
    dedup: bytes | None = None
    order_key: bytes | None = None
    closes: bytes | None = None
    row: JournalRow | None = None
    identity: str | None = None
    remember: float = 0.0  # Set by a source that lists a message again and again: for so long, its key is no news.
    file_place: FilePlace | None = None
    first_write: str | None = None


class Duplicate(NamedTuple):
    """The message that has the key already. `verdict` is one of replay, queued, revived, parked, busy, same."""

    verdict: str
    message: str = ""
    answer: bytes | None = None
    reason: str | None = None


class _Known(NamedTuple):
    dedup: bytes
    id: str
    mode: str
    state: str
    due: float | None
    epoch: int
    attempts: int
    accepted: float
    expires: float | None
    last_delivery: str | None
    reason: str | None
    answer: bytes | None


BUSY = Duplicate("busy")


def admission(arrival: Arrival, queued: bool) -> Admission:
    """For a message whose keys have been read. With no dedup key it is known by its source's `identity`, if any."""
    flow, incoming, keys = arrival.flow, arrival.incoming, arrival.keys
    # A subflow belongs to one version. Anything else on the queue runs on the one that is live when it starts.
    version_id = flow.version_id if incoming.subflow or not queued else None
    new = Admission(arrival.id, flow.tenant.slug, flow.name, flow.full_name, queued, incoming.sealed(), version_id)
    if dedup := keys.dedup or incoming.identity:
        new.dedup = dedup_digest(flow.full_name, dedup)
    if not queued:
        return new
    new.order_key = key_digest(f"order {flow.full_name}", keys.order) if keys.order else None
    new.closes = correlation_digest(flow.tenant.slug, keys.correlation) if keys.correlation else None
    new.identity = incoming.identity
    if incoming.door == "poll" and not new.identity:
        new.remember = flow.program.dedup_window
    return new


def for_queue(arrival: Arrival) -> Admission:
    """For a message with nobody to refuse it to. Without its keys it is queued all the same, as a dead letter."""
    try:
        arrival.read_keys(arrival.token())
    except FlowError:
        arrival.incoming.unkeyed = True
    return admission(arrival, queued=True)


def admit(session: Session, admissions: list[Admission]) -> list[Claim | Duplicate]:
    """A new message gets a Claim, which matters only if it is not queued."""
    now = session.now
    lease_end = now + settings.FAREND_LEASE
    rows = [_message_row(new, now, lease_end) for new in admissions]
    order_keys = {(new.order_key,) for new in admissions if new.order_key}
    if not order_keys:
        # Two nodes that take the same keys in the same order cannot deadlock.
        rows.sort(key=lambda row: row[11] or b"")
    known: dict[bytes | None, _Known] = {}
    if session.change(sql.ADD_MESSAGES, rows) == len(rows):
        fresh = admissions
    else:
        keys = {(new.dedup,) for new in admissions if new.dedup}
        known = {row[0]: _Known(*row) for row in session.find(sql.FIND_BY_DEDUP, list(keys))}
        fresh = [new for new in admissions if not new.dedup or (new.dedup in known and known[new.dedup].id == new.id)]
    session.journal([new.row for new in fresh if new.row])
    claims = {new.id: Claim(new.id, 1, 1, now, first_write=new.first_write) for new in fresh}
    results = [claims.get(new.id) or _duplicate(session, new, known.get(new.dedup)) for new in admissions]
    session.change(sql.UNBLOCK_OLDEST, list(order_keys))
    return results


def _message_row(new: Admission, now: float, lease_end: float) -> Row:
    entry: Row
    if not new.queued:
        entry = ("sync", "running", lease_end, 1, 1, now)
    else:
        entry = ("queue", "blocked", None, 0, 0, now) if new.order_key else ("queue", "waiting", now, 0, 0, now)
    keys = (new.version_id, new.dedup, new.order_key, new.closes, new.first_write, new.payload)
    return (new.id, new.tenant, new.flow, new.full_name, *entry, *keys)


def _duplicate(session: Session, new: Admission, old: _Known | None) -> Claim | Duplicate:
    if old is None:
        return BUSY
    now = session.now
    # Each change below holds only if nobody has moved the message since we read it.
    unmoved = Message.objects.filter(id=old.id, epoch=old.epoch)
    if old.expires is not None and old.expires <= now:
        if unmoved.delete()[0]:
            Effect.objects.filter(message=old.id).delete()
        return admit(session, [new])[0]
    # That a source still lists a cancelled message is no wish to have it sent after all.
    has_failed = old.state == State.OPEN and old.reason != CANCELLED
    if new.remember and not has_failed and (old.mode == Mode.QUEUE or old.state != State.RUNNING):
        if old.expires is not None and old.expires < now + new.remember / 2:
            unmoved.update(expires=now + new.remember)
        return Duplicate("same", old.id)
    if new.identity is not None and _is_same(new, new.identity, old):
        return Duplicate("same", old.id)
    if old.state == State.PARKED:
        return Duplicate("parked", old.id, reason=old.reason)
    if old.state == State.DONE and old.answer is not None:
        return Duplicate("replay", old.id, old.answer)
    abandoned = old.state == State.RUNNING and old.mode == Mode.SYNC and (old.due or 0) <= now
    if old.state not in (State.OPEN, State.DEAD) and not abandoned:
        return Duplicate("queued", old.id) if old.mode == Mode.QUEUE else BUSY

    changes: dict[str, Any] = {"epoch": old.epoch + 1, "expires": None, "given_up": None, "version_id": new.version_id}
    if not abandoned:
        # A crashed attempt may yet be parked, and the dead letter must then hold what that attempt had.
        changes |= {"payload": new.payload, "closes": new.closes}
    if not new.queued:
        changes |= {"mode": Mode.SYNC, "state": State.RUNNING, "due": now + settings.FAREND_LEASE}
        if not unmoved.update(**changes, attempts=old.attempts + 1):
            return BUSY
        order_key = Message.objects.values_list("order_key", flat=True).get(id=old.id)
        held = bytes(order_key) if order_key else None
        return Claim(old.id, old.epoch + 1, old.attempts + 1, old.accepted, order_key=held, previous=old.last_delivery)
    changes |= {"mode": Mode.QUEUE, "state": State.WAITING, "due": now, "attempts": 0}
    if new.order_key and not unmoved.filter(order_key=new.order_key).exists():
        changes |= _join_order(unmoved, new.order_key, session)
    return Duplicate("revived", old.id) if unmoved.update(**changes) else BUSY


def _is_same(new: Admission, identity: str, old: _Known) -> bool:
    """Whether the source has only offered a message again. That is no correction, and revives no dead letter."""
    if new.dedup == dedup_digest(new.full_name, identity):
        return True
    if old.state not in (State.DEAD, State.PARKED):
        return False
    payload = Message.objects.filter(id=old.id).values_list("payload", flat=True).first()
    return payload is not None and unsealed(payload).identity == identity


def _join_order(unmoved: Any, order_key: bytes, session: Session) -> dict[str, Any]:
    """Move a message that held no place under this order key to the end of the key's line."""
    message = unmoved.first()
    if message is not None:
        left = message.order_key
        unmoved.delete()
        message.seq, message.order_key = None, order_key
        message.save()
        session.change(sql.UNBLOCK_OLDEST, [(bytes(left),)] if left else [])
    return {"state": State.BLOCKED, "due": None}
