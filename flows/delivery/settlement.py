"""The one commit that ends a delivery: its journal row, its message's next state, and what it leaves behind."""

from msgspec import Struct

from flows.delivery import correlations, ledger, sql
from flows.delivery.causes import cause_in
from flows.delivery.claims import BUSY, Admission, Claim, admit
from flows.delivery.sql import Row, Session
from flows.delivery.store import KeyBusy, LeaseLost
from flows.models import Delivery, Message


class Fate(Struct, gc=False):
    """What becomes of the message. With no `state` its row goes. `wait` leads to its retry, or to its expiry."""

    state: str | None
    wait: float = 0.0
    outcome: str | None = None
    reason: str | None = None
    answer: bytes | None = None
    entries: bytes | None = None
    has_ledger: bool = True


class Aftermath(Struct):
    """What few deliveries have. `values` are key, tenant, value and time to live; `cancels` are correlation keys."""

    message: str
    forks: list[Admission]
    values: list[tuple[bytes, str, bytes, float | None]]
    cancels: list[bytes]
    hold: int | None
    settles: bool


class Settlement(Struct, gc=False):
    row: Row
    claim: Claim | None = None
    fate: Fate | None = None
    aftermath: Aftermath | None = None

    @property
    def serial(self) -> bool:
        if self.claim is not None and self.claim.order_key:
            return True
        return self.aftermath is not None and any(fork.order_key for fork in self.aftermath.forks)


def settle(session: Session, settlements: list[Settlement]) -> None:
    claimed = [(each.row[0], each.claim, each.fate) for each in settlements if each.claim and each.fate]
    if claimed:
        _move_messages(session, claimed)
    session.journal([each.row for each in settlements])
    aftermaths = [(each.row[0], each.aftermath) for each in settlements if each.aftermath is not None]
    if aftermaths:
        _apply(session, aftermaths)


def settle_late(session: Session, settlements: list[Settlement]) -> None:
    """After a failed commit, which may have reached the disk all the same."""
    written = set(Delivery.objects.filter(pk__in=[each.row[0] for each in settlements]).values_list("pk", flat=True))
    settle(session, [each for each in settlements if each.row[0] not in written])


def release(session: Session, claims: list[Claim]) -> None:
    """End the lease of an attempt that sent nothing and could not commit, so that a resend need not wait for it."""
    session.change(sql.RENEW_LEASES, [(claim.message, claim.epoch, session.now) for claim in claims])
    unsent = [claim.message for claim in claims if claim.first_write]
    Message.objects.filter(id__in=unsent, epoch=1).update(first_write=None)


def _move_messages(session: Session, claimed: list[tuple[str, Claim, Fate]]) -> None:
    now = session.now
    moves, drops, finished, appends, causes, freed = [], [], [], [], [], set()
    for delivery, claim, fate in claimed:
        state = fate.state
        if state is None or state == "done":
            if fate.has_ledger:
                finished.append((claim.message,))
        elif fate.entries:
            appends.append((claim.message, claim.epoch, fate.entries))
        if claim.order_key:
            freed.add((claim.order_key,))
        if state is None:
            drops.append((claim.message, claim.epoch))
            continue
        due = now + fate.wait if state == "waiting" else None
        expires = now + fate.wait if state in ("done", "open") else None
        given_up = now if state in ("dead", "parked") else None
        if given_up:
            causes.append((claim.message, cause_in(fate.reason)))
        moves.append(
            (
                claim.message,
                claim.epoch,
                state,
                due,
                expires,
                given_up,
                delivery,
                fate.outcome,
                fate.reason,
                fate.answer,
            )
        )
    ledger.append(session, appends)
    if session.change(sql.MOVE_MESSAGES, moves) + session.change(sql.DROP_MESSAGES, drops) != len(claimed):
        raise LeaseLost
    if causes:
        session.change(sql.SET_CAUSES, causes)
    session.change(sql.DROP_EFFECTS, finished)
    session.change(sql.UNBLOCK_OLDEST, list(freed))


def _apply(session: Session, aftermaths: list[tuple[str, Aftermath]]) -> None:
    values = {}
    for delivery, aftermath in aftermaths:
        if aftermath.hold is not None:
            correlations.let_go(session, aftermath.hold, delivery, aftermath.settles)
        if aftermath.cancels:
            correlations.cancel(session, aftermath.message, aftermath.cancels)
        for key, tenant, value, ttl in aftermath.values:
            values[key] = (key, tenant, value, None if ttl is None else session.now + ttl)
    session.change(sql.PUT_VALUES, [values[key] for key in sorted(values)])
    forks = [fork for _, aftermath in aftermaths for fork in aftermath.forks]
    if forks and BUSY in admit(session, forks):
        raise KeyBusy
