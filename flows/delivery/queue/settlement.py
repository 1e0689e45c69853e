"""The one commit that ends a delivery: its journal row, its message's next state, and what it leaves behind."""

import random

from msgspec import Struct

from flows.delivery.answers import Answer
from flows.delivery.ledger.entries import append
from flows.delivery.queue import correlations, values
from flows.delivery.queue.admission import BUSY, Admission, admit
from flows.delivery.queue.causes import cause_in
from flows.delivery.queue.claims import Claim
from flows.delivery.queue.values import ValueChanges
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.sql import JournalRow
from flows.delivery.store.transaction import KeyBusy, LeaseLost
from flows.engine.errors import FlowError
from flows.language.program import Program
from flows.models import Delivery

MAX_BACKOFF = 3600.0


class NextState(Struct, gc=False):
    """What becomes of the message. With no `state` its row goes. `wait` leads to its retry, or to its expiry."""

    state: str | None
    wait: float = 0.0
    outcome: str | None = None
    reason: str | None = None
    answer: bytes | None = None
    entries: bytes | None = None
    has_ledger: bool = True
    awaits: str | None = None


class SideEffects(Struct):
    """What few deliveries have. `cancels` are correlation keys."""

    message: str
    forks: list[Admission]
    values: ValueChanges | None
    cancels: list[bytes]
    hold: int | None
    settles: bool


class Settlement(Struct, gc=False):
    row: JournalRow
    claim: Claim | None = None
    next_state: NextState | None = None
    side_effects: SideEffects | None = None

    @property
    def serial(self) -> bool:
        if self.claim is not None and self.claim.order_key:
            return True
        return self.side_effects is not None and any(fork.order_key for fork in self.side_effects.forks)


def will_retry(program: Program, queued: bool, attempt: int, error: FlowError) -> bool:
    return queued and error.retryable and attempt < program.queue.max_attempts


def after_success(program: Program, claim: Claim, answer: Answer) -> NextState:
    if not claim.deduplicated:
        return NextState(None)
    # A duplicate of a queued message gets the same 202, which needs no storing.
    return NextState(
        "done", program.dedup_window, answer.outcome, None, None if claim.mode == "queue" else answer.sealed()
    )


def after_failure(
    program: Program, claim: Claim, error: FlowError, reason: str, parked: bool, acked: bool
) -> NextState:
    if parked:
        return NextState("parked", 0.0, error.outcome, reason)
    if will_retry(program, claim.mode != "sync", claim.attempt, error):
        return NextState(
            "waiting", backoff(program.queue.backoff, claim.attempt, error.retry_after), error.outcome, reason
        )
    if claim.mode != "sync" and not acked:
        return NextState("dead", 0.0, error.outcome, reason)
    # The ledger stays for as long as a duplicate may come.
    return NextState("open", program.dedup_window, error.outcome, reason) if claim.deduplicated else NextState(None)


def backoff(first: float, attempt: int, retry_after: float | None) -> float:
    doubled: float = min(first * 2 ** min(attempt - 1, 40), MAX_BACKOFF)
    return max(min(doubled * random.uniform(0.8, 1.2), MAX_BACKOFF), retry_after or 0.0)


def settle(session: Session, settlements: list[Settlement]) -> None:
    claimed = [(each.row.id, each.claim, each.next_state) for each in settlements if each.claim and each.next_state]
    if claimed:
        _move_messages(session, claimed)
    session.journal([each.row for each in settlements])
    all_side_effects = [(each.row.id, each.side_effects) for each in settlements if each.side_effects is not None]
    if all_side_effects:
        apply_side_effects(session, all_side_effects)


def settle_late(session: Session, settlements: list[Settlement]) -> None:
    """After a failed commit, which may have reached the disk all the same."""
    written = set(Delivery.objects.filter(pk__in=[each.row.id for each in settlements]).values_list("pk", flat=True))
    settle(session, [each for each in settlements if each.row.id not in written])


def _move_messages(session: Session, claimed: list[tuple[str, Claim, NextState]]) -> None:
    now = session.now
    moves, drops, finished, appends, causes, freed = [], [], [], [], [], set()
    for delivery, claim, next_state in claimed:
        state = next_state.state
        if state is None or state == "done":
            if next_state.has_ledger:
                finished.append((claim.message,))
        elif next_state.entries:
            appends.append((claim.message, claim.epoch, next_state.entries))
        if claim.order_key:
            freed.add((claim.order_key,))
        if state is None:
            drops.append((claim.message, claim.epoch))
            continue
        due = now + next_state.wait if state == "waiting" else None
        expires = now + next_state.wait if state in ("done", "open") else None
        given_up = now if state in ("dead", "parked") else None
        if given_up:
            causes.append((claim.message, cause_in(next_state.reason)))
        result = delivery, next_state.outcome, next_state.reason, next_state.answer, next_state.awaits
        moves.append((claim.message, claim.epoch, state, due, expires, given_up, *result))
    append(session, appends)
    if session.change(sql.MOVE_MESSAGES, moves) + session.change(sql.DROP_MESSAGES, drops) != len(claimed):
        raise LeaseLost
    if causes:
        session.change(sql.SET_CAUSES, causes)
    session.change(sql.DROP_EFFECTS, finished)
    session.change(sql.UNBLOCK_OLDEST, list(freed))


def apply_side_effects(session: Session, all_side_effects: list[tuple[str, SideEffects]]) -> None:
    for delivery, side_effects in all_side_effects:
        if side_effects.hold is not None:
            correlations.let_go(session, side_effects.hold, delivery, side_effects.settles)
        if side_effects.cancels:
            correlations.cancel(session, side_effects.message, side_effects.cancels)
    values.apply(session, [side_effects.values for _, side_effects in all_side_effects if side_effects.values])
    forks = [fork for _, side_effects in all_side_effects for fork in side_effects.forks]
    if forks and BUSY in admit(session, forks):
        raise KeyBusy
