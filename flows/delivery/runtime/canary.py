"""A canary's figures beside the live version's, and its withdrawal when it fails more often."""

import logging
from collections import Counter
from dataclasses import dataclass

from django.db import transaction

from flows.delivery.ids import first_id_at
from flows.delivery.runtime.node import Node
from flows.models import Delivery, Flow
from tenants import audit, revision

log = logging.getLogger(__name__)
WATCH_SECONDS = 2.0
LEAST_DELIVERIES = 50
MARGIN_POINTS = 10
# The figures read no more of the journal than this, however long a canary runs.
WINDOW = 20_000
FAILURES = ("rejected", "failed", "unknown")


@dataclass(frozen=True)
class Figures:
    """What one version did since the canary began. `percent` is the share of the traffic that it is given."""

    version: int
    percent: int
    deliveries: int
    failures: int
    outcomes: dict[str, int]
    median_ms: float | None
    p95_ms: float | None

    @property
    def failure_share(self) -> float:
        return self.failures / self.deliveries if self.deliveries else 0.0


def figures(flow: Flow) -> tuple[Figures, Figures] | None:
    """The live version's and the canary's, if there is a canary. Receipts and replayed answers do not count."""
    if flow.live is None or flow.canary is None:
        return None
    since = Delivery.objects.filter(tenant=flow.tenant.slug, flow=flow.name, id__gte=first_id_at(flow.canary_since))
    rows = list(since.order_by("-id").values_list("version", "outcome", "duration")[:WINDOW])
    ran = [row for row in rows if row[1] not in ("queued", "replayed")]
    return (
        _figures(flow.live.number, 100 - flow.canary_percent, ran),
        _figures(flow.canary.number, flow.canary_percent, ran),
    )


def _figures(number: int, percent: int, rows: list[tuple[int, str, float]]) -> Figures:
    outcomes = Counter(outcome for version, outcome, _ in rows if version == number)
    times = sorted(seconds for version, _, seconds in rows if version == number)
    median, p95 = (round(times[int(len(times) * share)] * 1000, 2) if times else None for share in (0.5, 0.95))
    return Figures(number, percent, len(times), sum(outcomes[name] for name in FAILURES), dict(outcomes), median, p95)


def verdict(live: Figures, canary: Figures) -> str | None:
    """Why the canary must go, if it must."""
    points = round(100 * (canary.failure_share - live.failure_share), 6)
    if canary.deliveries < LEAST_DELIVERIES or points < MARGIN_POINTS:
        return None
    return (
        f"v{canary.version} was withdrawn: {canary.failures} of its {canary.deliveries} deliveries failed, "
        f"against {live.failures} of {live.deliveries} on v{live.version}"
    )


@transaction.atomic
def withdraw(flow_id: int, version_id: int, note: str) -> bool:
    """False if that version is no longer the canary."""
    revision.bump()
    if not Flow.objects.filter(pk=flow_id, canary=version_id).update(canary=None, canary_note=note):
        return False
    flow = Flow.objects.get(pk=flow_id)
    audit.record(flow.tenant, "flow.canary_withdrawn", flow.name, note, flow.name)
    return True


async def watch(node: Node) -> None:
    """Any number of processes may do this at once."""
    if not any(flow.canary for flow in node.snapshot.flows.values()):
        return
    for name, *failing in await node.store.read(_failing):
        if await node.store.write(lambda _, failing=failing: _withdraw_unasked(*failing)):  # type: ignore[misc]
            log.warning("%s: the canary %s.", name, failing[-1])


def _withdraw_unasked(flow_id: int, version_id: int, note: str) -> bool:
    with audit.acting(*audit.SYSTEM):
        return withdraw(flow_id, version_id, note)


def _failing() -> list[tuple[str, int, int, str]]:
    flows = Flow.objects.filter(canary__isnull=False).select_related("tenant", "live", "canary")
    return [
        (str(flow), flow.pk, flow.canary.pk, note)
        for flow in flows.defer("live__source", "canary__source")
        if flow.canary and (both := figures(flow)) and (note := verdict(*both))
    ]
