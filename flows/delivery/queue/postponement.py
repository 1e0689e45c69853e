"""The commit that puts a message back without using up an attempt, as when its far end is down."""

from msgspec import Struct

from flows.delivery.health import table
from flows.delivery.health.outage import Use
from flows.delivery.health.table import Name, Seen
from flows.delivery.ledger.entries import append
from flows.delivery.queue.claims import Claim
from flows.delivery.queue.settlement import SideEffects, apply_side_effects
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.sql import JournalRow
from flows.delivery.store.transaction import LeaseLost
from flows.models.message import UNTIL_WOKEN


class Postponement(Struct):
    """It waits for `far_end` if that still holds it, and else for `seconds`. `row` is set only if it sent a write."""

    delivery: str
    claim: Claim
    seconds: float
    far_end: tuple[Name, Use] | None
    entries: bytes | None
    row: JournalRow | None
    side_effects: SideEffects | None


def postpone(session: Session, postponements: list[Postponement]) -> list[Seen | None]:
    """Gives the state of each one's far end. Its row is locked, so a recovery cannot pass a message by."""
    now, held, seen = session.now, set(), {}
    uses = {each.far_end for each in postponements if each.far_end}
    for name in sorted({name for name, _ in uses}):
        with table.changing(session, name) as (row, outage):
            held |= {(name, use) for other, use in uses if other == name and outage.hold(use, now)}
        seen[name] = Seen(row.version, outage if row.outage else None)
    moves = []
    for each in postponements:
        due, awaits = now + each.seconds, each.claim.awaits
        if each.far_end and each.far_end in held:
            due, awaits = UNTIL_WOKEN, each.far_end[0][1]
        elif each.seconds and not each.far_end:
            awaits = None  # It waits for a time, so it would be of no use as a trial.
        moves.append((each.claim.message, each.claim.epoch, due, awaits, each.row and each.row.id))
    append(session, [(each.claim.message, each.claim.epoch, each.entries) for each in postponements if each.entries])
    if session.change(sql.POSTPONE_MESSAGES, moves) != len(moves):
        raise LeaseLost
    session.journal([each.row for each in postponements if each.row])
    apply_side_effects(session, [(each.delivery, each.side_effects) for each in postponements if each.side_effects])
    return [seen[each.far_end[0]] if each.far_end else None for each in postponements]
