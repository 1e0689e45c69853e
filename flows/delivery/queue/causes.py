"""Sorts dead letters by what went wrong, and finds the writes that a parked one is in doubt about."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Count, Max, Min, QuerySet

from flows.delivery.ledger.entries import Entry, load_entries, needs_a_person
from flows.delivery.recording.record import decode_record
from flows.models import Delivery, Message

REASON_LENGTH, CAUSE_LENGTH = 1000, 300
# How many of a message's latest deliveries are searched for a write.
LOOK_BACK = 200
# Quoted values, and words with a digit in them. A step's name and a status stay: they tell troubles apart.
_PARTICULARS = re.compile(
    r"""(?P<kept>answered [1-5]\d\d\b|(?<!\S)[\w-]+: |`[\w-]+`)"""
    r"""|"[^"]*"|(?<!\w)'[^']*'|(?<![\w.@-])(?=[\w.@-]*\d)[\w.@-]+"""
)


class Cause(NamedTuple):
    tenant: str
    flow: str
    state: str
    text: str


@dataclass
class Group:
    cause: Cause
    count: int
    oldest: float
    newest: float
    first: int  # a `seq`


@lru_cache(maxsize=1024)
def cause_in(reason: str | None) -> str:
    """The reason, without what differs from one message to the next."""
    return _PARTICULARS.sub(lambda found: found["kept"] or "…", " ".join((reason or "").split()))[:CAUSE_LENGTH].strip()


def grouped(letters: QuerySet[Message]) -> list[Group]:
    """Parked messages come first, and then the largest groups. This reads an index, and no message."""
    alike = letters.order_by().values_list("tenant", "flow", "state", "cause")
    rows = alike.annotate(Count("seq"), Min("given_up"), Max("given_up"), Min("seq"))
    groups = (Group(Cause(*row[:4]), *row[4:]) for row in rows)
    return sorted(groups, key=lambda group: (group.cause.state != "parked", -group.count, group.cause))


def members(letters: QuerySet[Message], cause: Cause) -> QuerySet[Message]:
    """In the order in which they were accepted."""
    return letters.filter(tenant=cause.tenant, flow=cause.flow, state=cause.state, cause=cause.text).order_by("seq")


def doubts(message: Message) -> list[tuple[Entry, Delivery | None, int]]:
    """Each write that waits for a person, with the delivery that last sent it and the call's index there.

    There is no delivery if the process died before it could write one.
    """
    entries = [entry for entry in reversed(load_entries(message.id).values()) if needs_a_person(entry)]
    sent: dict[str, tuple[Delivery | None, int]] = {}
    for row in Delivery.objects.filter(message=message.id).order_by("-id")[:LOOK_BACK].iterator(10):
        for index, call in reversed(list(enumerate(decode_record(bytes(row.detail)).calls))):
            if not call.recalled:
                sent.setdefault(call.place, (row, index))
    unsent: tuple[Delivery | None, int] = (None, 0)
    found = []
    for entry in entries:
        # A write that a new version has renamed went out under its former name.
        places = {"renamed": entry.former, "undone": (entry.place,)}.get(entry.kind, (entry.place, *entry.former))
        found += [(entry, *call) for call in [sent[place] for place in places if place in sent] or [unsent]]
    return found
