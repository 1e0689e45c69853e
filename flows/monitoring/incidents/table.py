"""An incident's life: watched, open, cleared and ended. Any node may move it on, and only one succeeds."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q, QuerySet

from flows.delivery.ids import new_id
from flows.delivery.runtime.snapshot import Snapshot
from flows.delivery.store.session import Session
from flows.models import Incident
from flows.models.monitoring import DAY, HOUR

Key = tuple[str, str]  # a tenant and a subject
# Each relapse within an hour must stay away so many times as long as the one before, up to an hour.
_CALM_FACTOR = 4
# A row says so often that somebody still watches it.
_TOUCH_SECONDS = 600
_KEEP_SECONDS = 30 * DAY
_FIELDS = ("flows", "reason", "since", "opened", "cleared", "ended", "fewest")


class Finding(NamedTuple):
    """Trouble that is there now. It is `ripe` once it has lasted long enough, unless other trouble explains it."""

    tenant: str
    subject: str
    flows: list[str]
    reason: str
    since: float
    ripe: bool
    fewest: int | None = None


class Change(NamedTuple):
    before: Incident | None
    after: Incident


class Look:
    """The incidents of the last day, as they stand before the evidence is read."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.now = snapshot, Session().now
        self.rows = list(Incident.objects.filter(Q(ended=None) | Q(ended__gt=self.now - DAY)))

    def current(self, kind: str) -> dict[Key, Incident]:
        return {(row.tenant, row.subject): row for row in self.rows if row.kind == kind and row.ended is None}

    def changes(self, kind: str, findings: Iterable[Finding], leave: Iterable[Key] = ()) -> Iterator[Change]:
        """The cause of any other incident of this kind is gone, but for those to `leave` as they are."""
        current, found = self.current(kind), {(each.tenant, each.subject): each for each in findings}
        for key in sorted((current.keys() | found.keys()) - set(leave)):
            before = current.get(key)
            after = copy(before) if before else self._new(kind, key)
            if key in found:
                self._note(after, found[key])
            else:
                self._clear(after)
            if not before or _values(before) != _values(after) or before.changed < self.now - _TOUCH_SECONDS:
                after.changed = self.now
                yield Change(before, after)

    def _new(self, kind: str, key: Key) -> Incident:
        alike = [row for row in self.rows if (row.kind, row.tenant, row.subject) == (kind, *key)]
        relapses = max((row.relapses + 1 for row in alike if (row.ended or 0) > self.now - HOUR), default=0)
        return Incident(id=new_id(), kind=kind, tenant=key[0], subject=key[1], relapses=relapses)

    def _note(self, row: Incident, finding: Finding) -> None:
        row.flows, row.reason, row.cleared = sorted({*row.flows, *finding.flows}), finding.reason, None
        if row.opened is None:
            row.since, row.fewest, row.opened = finding.since, finding.fewest, self.now if finding.ripe else None

    def _clear(self, row: Incident) -> None:
        calm = settings.FAREND_ALERT_CALM
        if row.opened:
            calm = max(calm, min(calm * _CALM_FACTOR ** min(row.relapses, 20), HOUR))
        row.cleared = row.cleared or self.now
        if self.now >= row.cleared + calm:
            row.ended = self.now


def start_of(row: Incident | None, began: float) -> float:
    """Trouble that `began` soon after the last had cleared is the same stretch."""
    is_same = row is not None and (row.cleared is None or began < row.cleared + settings.FAREND_ALERT_CALM)
    return row.since if row and is_same else began


def save(session: Session, changes: list[Change]) -> list[Change]:
    """Gives those that no other node had made first."""
    Incident.objects.filter(ended__lt=session.now - _KEEP_SECONDS).delete()
    return [change for change in changes if _save(*change)]


def _save(before: Incident | None, after: Incident) -> bool:
    if before is None:
        alike = Incident.objects.filter(tenant=after.tenant, kind=after.kind, subject=after.subject)
        # A node that was slow to write must not begin again what has come and gone since it looked.
        if not alike.filter(ended__gte=after.changed).exists():
            Incident.objects.bulk_create([after], ignore_conflicts=True)
        return alike.filter(pk=after.pk).exists()
    unmoved = Incident.objects.filter(pk=before.pk, changed=before.changed)
    if after.ended and not after.opened:
        return bool(unmoved.delete()[0])
    return bool(unmoved.update(changed=after.changed, **_values(after)))


def _values(row: Incident) -> dict[str, object]:
    return {name: getattr(row, name) for name in _FIELDS}


def open_incidents() -> QuerySet[Incident]:
    """Oldest first. A disk's is there once, with no tenant."""
    rows = Incident.objects.filter(opened__isnull=False, ended=None)
    return rows.filter(Q(tenant="") | ~Q(kind=Incident.Kind.DISK)).order_by("since", "id")
