"""The writes of parked messages as CSV, for a partner to check. What it shows comes from the journal, masked."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cache

from django.db.models import QuerySet

from flows.delivery.queue import causes
from flows.delivery.queue.dead_letters import kind_of
from flows.delivery.runtime.stored import masker_of
from flows.journal.description import Description, describe
from flows.journal.export import csv_pages
from flows.message.masking import Masker
from flows.models import Delivery, Message
from flows.models.message import State

COLUMNS = (
    *("id", "tenant", "flow", "accepted", "parked", "step", "kind", "far_end", "attempted", "method", "url"),
    *("dedup_key", "correlation_key", "idempotency_key", "body", "delivery"),
)
BODY_LENGTH = 2000
_PAGE = 100
_ORIGIN = re.compile(r"\w+://[^/?#]+")


def parked_csv(letters: QuerySet[Message]) -> Iterator[str]:
    """A row for each write that waits for a person, and one for a message that has none."""
    return csv_pages(_pages(letters.filter(state=State.PARKED)), COLUMNS)


def _pages(parked: QuerySet[Message]) -> Iterator[list[Description]]:
    numbers, maskers = sorted(parked.values_list("seq", flat=True)), cache(masker_of)
    for start in range(0, len(numbers), _PAGE):
        some = parked.filter(seq__in=numbers[start : start + _PAGE]).order_by("seq")
        yield [row for message in some for row in _rows(message, maskers)]


def _rows(message: Message, maskers: Callable[[str], Masker]) -> list[Description]:
    last = Delivery.objects.filter(pk=message.last_delivery or message.id)
    shared = {
        **{name: getattr(message, name) for name in ("id", "tenant", "flow")},
        "accepted": datetime.fromtimestamp(message.accepted, UTC),
        "parked": datetime.fromtimestamp(message.given_up or 0, UTC),
        **(last.values("dedup_key", "correlation_key").first() or {}),
    }
    rows, described = [], cache(describe)
    for entry, delivery, index in causes.doubts(message):
        far_end = maskers(message.tenant).text(" ".join(entry.far_ends or ()))
        row = shared | {"step": entry.place, "kind": kind_of(entry), "far_end": far_end}
        rows.append(row | _call(described(delivery), index) if delivery else row)
    return rows or [shared]


def _call(delivery: Description, index: int) -> Description:
    call = delivery["calls"][index]
    body, origin = call["sent"]["body"], _ORIGIN.match(call["url"])
    return {
        # The journal's own word, since it hides the whole of an address that is a secret.
        "far_end": origin[0] if origin else call["url"],
        "attempted": delivery["started"],
        "method": call["method"],
        "url": call["url"],
        "idempotency_key": next((text for name, text in call["sent"]["headers"] if "idempotency" in name.lower()), ""),
        "body": body[:BODY_LENGTH] + "…" * (len(body) > BODY_LENGTH),
        "delivery": delivery["id"],
    }
