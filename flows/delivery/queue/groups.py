"""One verdict for many dead letters: which of them it fits, and what a person is asked to confirm."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django.db.models import QuerySet

from flows.delivery.ledger.entries import load_ledgers, needs_a_person
from flows.delivery.queue.dead_letters import EVERY_WRITE, Steps, needs_a_verdict
from flows.models import Message
from flows.models.journal import Outcome
from flows.models.message import State

STATES = (State.DEAD.value, State.PARKED.value)
_LOOKUPS = {"state": "state", "outcome": "outcome", "reason": "reason__icontains", "until": "given_up__lte"}
_READ_AT_ONCE = 200


@dataclass
class Plan:
    """`seen` has the id and epoch of each message that the action fits. `writes` counts their writes in doubt.

    The `held` were parked by a restore, and nobody knows which of their writes were made.
    Left alone are those with `several` writes in doubt, and the `unfit`, which have none that it could be about.
    """

    action: str
    seen: list[tuple[str, int]] = field(default_factory=list)
    held: int = 0
    writes: int = 0
    several: int = 0
    unfit: int = 0

    @property
    def consequence(self) -> str:
        messages, writes = _counted(len(self.seen), "message"), _counted(self.writes, "write")
        if self.action == "resolve":
            return f"This takes {writes} of {messages} as arrived. Any that did not arrive will never be sent."
        if self.action == "discard":
            doubt = f", with {writes} in doubt" * bool(self.writes)
            return f"This discards {messages} for good{doubt}. Steps that have not run never will."
        if not (self.writes or self.held):
            return f"This queues {messages} again."
        sent = [f"{writes} of {_counted(len(self.seen) - self.held, 'message')}"] * bool(self.writes)
        sent += [f"{_counted(self.held, 'message')} that a restore held"] * bool(self.held)
        return f"This sends {' and '.join(sent)} again. Any that did arrive will reach the far end twice."


def matching(letters: QuerySet[Message], terms: Mapping[str, Any]) -> QuerySet[Message]:
    return letters.filter(**{lookup: terms[name] for name, lookup in _LOOKUPS.items() if terms.get(name) is not None})


def to_retry(letters: QuerySet[Message], terms: Mapping[str, Any]) -> QuerySet[Message]:
    """Sending a write in doubt again is a decision, which a filter must not make by accident."""
    means_parked = terms.get("state") == State.PARKED or terms.get("outcome") == Outcome.UNKNOWN
    return letters if means_parked else letters.exclude(state=State.PARKED)


def plan(letters: QuerySet[Message], action: str, steps: Steps = ()) -> Plan:
    """To retry, resolve or discard. One verdict covers several writes of a message only if `steps` say so."""
    found, rows = Plan(action), letters.order_by("seq").only("id", "epoch", "state", "first_write").iterator()
    places = set() if steps == EVERY_WRITE else set(steps)
    while some := list(islice(rows, _READ_AT_ONCE)):
        ledgers = load_ledgers([each for each in some if each.state == State.PARKED])
        for message in some:
            ledger = ledgers.get(message.id, {})
            doubts = {place for place, entry in ledger.items() if needs_a_verdict(entry)}
            if action != "discard" and not steps and len(doubts) > 1:
                found.several += 1
            elif not places <= doubts or (action == "resolve" and not doubts):
                found.unfit += 1
            else:
                found.seen.append((message.id, message.epoch))
                found.held += message.state == State.PARKED and not any(map(needs_a_person, ledger.values()))
                found.writes += len(places or doubts)
    return found


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
