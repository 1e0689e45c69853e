"""Finds journal rows, newest first. Every search walks one index and stops at its limit; nothing counts rows."""

import heapq
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from flows.delivery.ids import first_id_at
from flows.language.readers.base import Invalid
from flows.language.readers.plain import seconds_in
from flows.models.flow import Flow
from flows.models.journal import FAILURES, Delivery, Outcome

KEY_COLUMNS = ("id", "message", "dedup_key", "correlation_key")
RARE_OUTCOMES = (Outcome.FILTERED, Outcome.REPLAYED)


@dataclass(frozen=True)
class Search:
    """`key` is a delivery's id, a message's id, a dedup key or a correlation key. `before` is an id.

    With `tenants`, no row of any other tenant is found.
    """

    tenant: str = ""
    flow: str = ""
    outcome: str = ""
    key: str = ""
    swallowed: bool = False
    since: float | None = None
    before: str = ""
    tenants: Collection[str] | None = None

    def newest(self, limit: int) -> list[Delivery]:
        found = {row.id: row for query in self.queries() for row in query.order_by("-id")[:limit]}
        return heapq.nlargest(limit, found.values(), key=attrgetter("id"))

    def queries(self) -> Iterator[QuerySet[Delivery]]:
        """Together they give every match, without its detail."""
        rows = Delivery.objects.defer("detail")
        if self.since is not None:
            rows = rows.filter(id__gte=first_id_at(self.since))
        if self.before:
            rows = rows.filter(id__lt=self.before)
        if self.swallowed:
            rows = rows.filter(swallowed=True)
        # SQLite keeps no statistics and would take any index that fits. A cast keeps it off all but the chosen one.
        for column in ("tenant", "flow", "outcome"):
            if value := getattr(self, column):
                rows = rows.alias(**{f"any_{column}": Cast(column, TextField())}).filter(**{f"any_{column}": value})
        if self.tenants is not None:
            rows = rows.alias(owner=Cast("tenant", TextField())).filter(owner__in=self.tenants)
        return (rows.filter(lead) for lead in self._leads())

    def _leads(self) -> list[Q]:
        """The conditions that an index serves, of the kind that is likely to leave the fewest rows."""
        if self.key:
            return [Q(**{column: self.key}) for column in KEY_COLUMNS]
        if self.swallowed:
            return [Q()]
        tenants = [self.tenant] if self.tenant else self.tenants
        if self.outcome in RARE_OUTCOMES or (self.outcome and tenants is None and not self.flow):
            return [Q(outcome=self.outcome)]
        failed = Q(outcome=self.outcome) if self.outcome in FAILURES else Q()
        if self.flow:
            owners = Flow.objects.filter(name=self.flow).values_list("tenant__slug", flat=True)
            return [Q(failed, tenant=tenant, flow=self.flow) for tenant in (owners if tenants is None else tenants)]
        return [Q()] if tenants is None else [Q(failed, tenant=tenant) for tenant in tenants]


def read_since(text: str) -> float:
    """Seconds since the epoch, from a time ago such as `2h`, or an ISO date or time (UTC unless it says otherwise)."""
    try:
        return time.time() - seconds_in(text)
    except Invalid:
        pass
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"found {text!r}; expected a time ago, such as 2h, or one such as 2027-01-31T08:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
