"""Far ends as a person sees them, with the messages that wait for each."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db.models import Case, Count, QuerySet, When

from flows.delivery.health import table
from flows.delivery.runtime.stored import masker_of
from flows.delivery.store.session import Session, writing
from flows.models import FarEnd, Message
from flows.models.message import State
from tenants import audit


def troubled_first(rows: QuerySet[FarEnd]) -> QuerySet[FarEnd]:
    return rows.order_by(Case(When(state=FarEnd.State.UP, then=1), default=0), "tenant", "name")


def describe_all(rows: Sequence[FarEnd]) -> list[dict[str, Any]]:
    waiting, masker = _waiting(rows), cache(masker_of)
    return [
        {
            "id": row.pk,
            "tenant": row.tenant,
            "name": masker(row.tenant).text(row.name),
            "state": row.state,
            "since": datetime.fromtimestamp(row.since, UTC),
            "waiting": waiting[row.tenant, row.name],
            "error": masker(row.tenant).text(row.error) or None,
            "failed": None if row.failed is None else datetime.fromtimestamp(row.failed, UTC),
        }
        for row in rows
    ]


def try_now(row: FarEnd) -> bool:
    """False if it holds nothing back."""
    if row.outage is None:
        return False
    shown = masker_of(row.tenant).text(row.name)
    with writing() as session:
        table.try_now(session, (row.tenant, row.name))
        audit.record(row.tenant, "far_end.tried", shown)
    return True


def _waiting(rows: Sequence[FarEnd]) -> Counter[table.Name]:
    """Those that it holds or that back off from it, and those which no worker takes because they would need it."""
    messages, now = Message.objects.filter(state=State.WAITING), Session().now
    awaiting = messages.filter(awaits__isnull=False, lane__gt="", tenant__in={row.tenant for row in rows})
    found = awaiting.values_list("lane", "awaits").annotate(number=Count("*"))
    counts: Counter[table.Name] = Counter()
    for lane, name, number in found:
        counts[lane.partition("/")[0], name or ""] += number
    for row in rows:
        if outage := table.outage_of(row):
            lanes = [f"{row.tenant}/{flow}" for flow in outage.resting(now)]
            untouched = messages.filter(lane__in=lanes, due__isnull=False).exclude(awaits=row.name)
            counts[row.tenant, row.name] += untouched.count()
    return counts
