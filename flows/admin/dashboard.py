"""The admin's first page. It reads rollups, counts and heartbeats, and never the journal."""

from typing import Any

from django.db.models import Count, Exists, OuterRef, QuerySet, Sum
from django.http import Http404, HttpRequest

from flows.admin import charts
from flows.delivery.store.session import Session
from flows.models import Correlation, Flow, RefusalCount
from flows.models.correlation import CorrelationState
from flows.models.journal import Outcome
from flows.models.monitoring import DAY, HOUR, MINUTE
from flows.monitoring import rollups
from flows.monitoring.backlog import backlogs
from flows.monitoring.heartbeats import role_states
from flows.monitoring.incident_alerts import page_of
from flows.monitoring.incidents.table import open_incidents
from tenants.access import is_administrator, may_somewhere, visible_tenants
from tenants.models import Role, Tenant

# What each is called, and the span of its bars.
PERIODS = {"hour": ("Last hour", MINUTE), "day": ("24 hours", HOUR), "month": ("30 days", DAY)}
ROWS = 10


def dashboard(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    tenants = visible_tenants(request.user)
    slugs = list(tenants.values_list("slug", flat=True))
    chosen, period = request.GET.get("tenant", ""), request.GET.get("period", "hour")
    if period not in PERIODS or (chosen and chosen not in slugs):
        raise Http404
    if chosen:
        tenants = tenants.filter(slug=chosen)
    # None stands for every tenant, and for callers who named none that exists.
    scope = [chosen] if chosen else None if is_administrator(request.user) else slugs
    now, span = Session().now, PERIODS[period][1]
    since = rollups.first_start(span, now)
    slots, whole = rollups.over_time(scope, span, now)
    overdue = Correlation.objects.filter(state=CorrelationState.OVERDUE, deadline__gte=since)
    return context | {
        "title": "Dashboard",
        **_incidents(scope, now),
        "tenants": slugs,
        "tenant": chosen,
        "periods": [(name, label) for name, (label, _) in PERIODS.items()],
        "period": period,
        "next_step": None if whole.outcomes else _next_step(request, tenants),
        "deliveries": whole.outcomes.total(),
        "failures": sum(whole.outcomes[each] for each in (Outcome.REJECTED, Outcome.FAILED, Outcome.UNKNOWN)),
        "outcomes": charts.outcome_chart(slots, whole, span),
        "latency": charts.latency_chart(slots, whole, span),
        "overdue": _within(overdue, scope).aggregate(count=Count("*"))["count"],
        "refusals": _refusals(scope, since),
        "roles": [(state, charts.duration(state.silence or 0)) for state in role_states(now)],
        "unheard": _without_their_alert_flow(tenants),
        **_backlog(scope, now),
    }


def _within(rows: QuerySet[Any], scope: list[str] | None) -> QuerySet[Any]:
    return rows if scope is None else rows.filter(tenant__in=scope)


def _incidents(scope: list[str] | None, now: float) -> dict[str, Any]:
    """A full disk is everyone's trouble, and comes first."""
    rows = sorted(_within(open_incidents(), None if scope is None else [*scope, ""]), key=lambda row: bool(row.tenant))
    return {
        "incidents": [(row, charts.duration(max(1.0, now - row.since)), page_of(row)) for row in rows[:ROWS]],
        "incident_count": len(rows),
        "more_incidents": len(rows[ROWS:]),
    }


def _next_step(request: HttpRequest, tenants: QuerySet[Tenant]) -> str:
    if not tenants.exists():
        return "tenant" if is_administrator(request.user) else "membership"
    if not Flow.objects.filter(tenant__in=tenants, live__isnull=False).exists():
        return "flow" if may_somewhere(request.user, Role.PUBLISHER) else "publisher"
    return "message"


def _backlog(scope: list[str] | None, now: float) -> dict[str, Any]:
    queues = [(full_name.partition("/"), backlog) for full_name, backlog in sorted(backlogs().items())]
    rows: list[dict[str, Any]] = [
        {"tenant": tenant, "flow": flow, "queued": it.queued, "dead": it.dead, "age": now - (it.oldest or now)}
        for (tenant, _, flow), it in queues
        if scope is None or tenant in scope
    ]
    rows.sort(key=lambda row: (-row["dead"], -row["age"]))
    return {
        "queued": sum(row["queued"] for row in rows),
        "dead": sum(row["dead"] for row in rows),
        "oldest": charts.duration(max([0.0, *(row["age"] for row in rows)])),
        "queues": [row | {"age": charts.duration(max(0.0, row["age"]))} for row in rows[:ROWS]],
        "more_queues": len(rows[ROWS:]),
    }


def _refusals(scope: list[str] | None, since: float) -> list[Any]:
    rows = _within(RefusalCount.objects.filter(hour__gte=since // HOUR * HOUR), scope)
    return list(rows.values("door", "reason").annotate(total=Sum("count")).order_by("-total", "door", "reason"))


def _without_their_alert_flow(tenants: QuerySet[Tenant]) -> QuerySet[Tenant]:
    live = Flow.objects.filter(tenant=OuterRef("pk"), name=OuterRef("alert_flow"), live__isnull=False)
    return tenants.exclude(alert_flow="").exclude(Exists(live))
