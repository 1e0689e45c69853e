"""A far end that is down or failing, and the flows whose trouble that explains."""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import QuerySet

from flows.delivery.health.outage import Outage
from flows.delivery.health.table import outage_of
from flows.models import FarEnd, Incident
from flows.monitoring.incidents.table import Finding, Look, start_of

KIND = Incident.Kind.FAR_END
# One that answers probes and fails only sync calls is down for a moment after each. That is the flow's incident.
_MOMENT = 10.0


def in_trouble() -> QuerySet[FarEnd]:
    return FarEnd.objects.filter(outage__isnull=False, state__in=[FarEnd.State.DOWN, FarEnd.State.FAILING])


def shut_flows(outage: Outage | None) -> list[str]:
    return [name for name, each in outage.flows.items() if each.shut] if outage else []


def findings(look: Look) -> Iterator[Finding]:
    after, current = settings.FAREND_ALERT_AFTER, look.current(KIND)
    for far_end in in_trouble():
        row = current.pop((far_end.tenant, far_end.name), None)
        since = start_of(row, far_end.since)
        flows = shut_flows(outage_of(far_end))
        reason = f"{far_end.name} is {far_end.state}" + f": {far_end.error}" * bool(far_end.error)
        if row or look.now - since >= min(after / 2, _MOMENT):
            yield Finding(far_end.tenant, far_end.name, flows, reason, since, look.now - since >= after)
    for row in current.values():
        if not row.cleared and _still_counts(look, row):
            yield Finding(row.tenant, row.subject, [], row.reason, row.since, True)


def _still_counts(look: Look, row: Incident) -> bool:
    """For one whose far end has just left its trouble."""
    if row.opened:
        # With its flows paused it counts as up, but nothing has shown that it is.
        return bool(row.flows) and all(f"{row.tenant}/{name}" in look.snapshot.paused for name in row.flows)
    # It may have lasted long enough, and come back, since the last look.
    ripe_at = row.since + settings.FAREND_ALERT_AFTER
    return FarEnd.objects.filter(tenant=row.tenant, name=row.subject, since__gte=ripe_at).exists()


def held_flows() -> set[str]:
    """The full names of those that a far end in trouble holds up, whether or not that is an incident yet."""
    outages = ((far_end.tenant, outage_of(far_end)) for far_end in in_trouble())
    return {f"{tenant}/{name}" for tenant, outage in outages for name in shut_flows(outage)}


def explained_until(look: Look) -> dict[str, float]:
    """By a flow's full name: up to when an incident of a far end has told of its trouble."""
    until: dict[str, float] = {}
    for row in look.rows:
        for name in row.flows if row.kind == KIND and row.opened else ():
            full_name = f"{row.tenant}/{name}"
            until[full_name] = max(until.get(full_name, 0.0), row.cleared or look.now)
    return until
