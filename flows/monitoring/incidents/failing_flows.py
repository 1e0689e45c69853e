"""A sync flow that keeps failing its callers, and any live flow that cannot run at all."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from django.conf import settings
from django.db.models import Sum

from flows.delivery.ids import first_id_at
from flows.delivery.queue.causes import REASON_LENGTH
from flows.delivery.recording.record import decode_record
from flows.delivery.recording.row import column
from flows.models import Delivery, Incident, Rollup
from flows.models.journal import Outcome
from flows.models.monitoring import DAY, FOREVER
from flows.monitoring.incidents import far_ends
from flows.monitoring.incidents.table import Finding, Key, Look, start_of

KIND = Incident.Kind.FLOW
IN_A_ROW = 3
# A busy flow is also failing if half of its latest calls fail, of so many at least.
BUSY = 10
_LATEST = 50
_CALLERS = ("http", "soap", "grpc")
_FAILED = (Outcome.FAILED, Outcome.UNKNOWN)


class _Call(NamedTuple):
    id: str
    failed: bool
    ended: float


class FailingFlows:
    """It reads the journal only for the flows that are watched, or have failed since its last look."""

    def __init__(self) -> None:
        self._failures: dict[Key, int] = {}

    def findings(self, look: Look) -> Iterator[Finding]:
        snapshot, current = look.snapshot, look.current(KIND)
        for full_name, why in snapshot.broken.items():
            tenant, _, name = full_name.partition("/")
            since = start_of(current.get((tenant, name)), look.now)
            ripe = look.now - since >= settings.FAREND_ALERT_AFTER
            if snapshot.directory.tenants[tenant].enabled:
                yield Finding(tenant, name, [name], column(f"{name} cannot run: {why}", REASON_LENGTH), since, ripe)
        explained = far_ends.explained_until(look)
        for key in self._newly_failed() | current.keys():
            flow = snapshot.flows.get("/".join(key))
            if flow and flow.tenant.enabled and flow.program.mode == "sync":
                yield from _failing(look, key, current.get(key), explained.get(flow.full_name, 0.0))

    def _newly_failed(self) -> set[Key]:
        rows = Rollup.objects.filter(span=FOREVER, outcome__in=_FAILED).values_list("tenant", "flow")
        before, self._failures = self._failures, {(row[0], row[1]): row[2] for row in rows.annotate(Sum("count"))}
        return {key for key, count in self._failures.items() if count != before.get(key)}


def _failing(look: Look, key: Key, row: Incident | None, explained_until: float) -> Iterator[Finding]:
    calls = _latest_calls(key, max(look.now - DAY, 0.0 if row and row.opened else explained_until))
    if calls is None:
        return
    failures = list(takewhile(lambda call: call.failed, calls))
    # Refusals may have pushed the failures out of sight. Only a success shows that they are over.
    is_unchanged = row is not None and row.cleared is None and len(failures) == len(calls)
    if len(failures) < IN_A_ROW and not is_unchanged:
        recent = [call for call in calls if call.ended > look.now - settings.FAREND_ALERT_CALM]
        failures = [call for call in recent if call.failed]
        if len(recent) < BUSY or 2 * len(failures) < len(recent):
            return
    # From the same failure on as a far end would count as down, so that an outage gets its incident first.
    began = failures[-IN_A_ROW].ended if len(failures) >= IN_A_ROW else look.now
    since = max(start_of(row, began), explained_until)
    has_lasted = bool(failures) and failures[0].ended - since >= settings.FAREND_ALERT_AFTER
    ripe = has_lasted and not _has_far_end_in_trouble(look, key)
    reason = row.reason if row else ""
    if ripe:
        reason = column(f"{key[1]} keeps failing: {_error_of(failures[0].id)}", REASON_LENGTH)
    yield Finding(*key, [key[1]], reason, since, ripe)


def _latest_calls(key: Key, since: float) -> list[_Call] | None:
    """Newest first, without those that were the caller's fault. None if the flow has had no delivery at all."""
    rows = Delivery.objects.filter(tenant=key[0], flow=key[1], id__gte=first_id_at(since)).order_by("-id")
    latest = rows.values_list("id", "door", "outcome", "status", "started", "duration")[:_LATEST]
    if not latest:
        return None
    return [
        _Call(delivery, outcome in _FAILED, started + duration)
        for delivery, door, outcome, status, started, duration in latest
        if door in _CALLERS and outcome in (Outcome.DELIVERED, *_FAILED) and not 400 <= status < 500
    ]


def _has_far_end_in_trouble(look: Look, key: Key) -> bool:
    rows = look.current(far_ends.KIND).values()
    return any(row.tenant == key[0] and key[1] in row.flows and not row.cleared for row in rows)


def _error_of(delivery: str) -> str:
    detail, status = Delivery.objects.values_list("detail", "status").get(pk=delivery)
    notes = decode_record(bytes(detail)).notes
    if notes is None or notes.error is None:
        return f"it answered {status}"
    return f"{notes.error.step}: " * bool(notes.error.step) + notes.error.message
