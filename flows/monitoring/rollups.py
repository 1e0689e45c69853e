"""Turns what a process has counted into rollups, and reads them back."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from django.db.models import Sum

from flows.delivery.runtime.node import Node
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.tally import TALLY, Durations
from flows.delivery.store.transaction import StoreError
from flows.models.journal import Outcome
from flows.models.monitoring import ALL_TENANTS, BOUNDS, FOREVER, SLOTS, Rollup

FLUSH_SECONDS = 2.0


async def flush(node: Node) -> None:
    if node.store.down or not (taken := TALLY.take()):
        return
    try:
        await node.store.write(partial(add, taken=taken))
    except StoreError:
        TALLY.put_back(taken)
        raise


def add(session: Session, taken: Durations) -> None:
    starts = [(span, session.now // span * span) for span in SLOTS]
    sums: dict[sql.Row, tuple[int, float]] = {}
    for (tenant, flow, outcome), durations in taken.items():
        series = [(span, owner, start, "") for span, start in starts for owner in (tenant, ALL_TENANTS)]
        for bucket, count, seconds in _buckets(durations):
            for each in ((FOREVER, tenant, 0.0, flow), *series):
                key = (*each, outcome, bucket)
                before = sums.get(key, (0, 0.0))
                sums[key] = (before[0] + count, before[1] + seconds)
    # In order, so that two nodes cannot deadlock.
    session.change(sql.ADD_ROLLUPS, [(*key, *sums[key]) for key in sorted(sums)])


def _buckets(durations: list[float]) -> Iterator[tuple[int, int, float]]:
    ordered = sorted(durations)
    begin = 0
    for bucket, end in enumerate([*(bisect_right(ordered, bound) for bound in BOUNDS), len(ordered)]):
        if end > begin:
            yield bucket, end - begin, sum(ordered[begin:end])
        begin = end


@dataclass
class Traffic:
    """Deliveries by outcome, and by bucket those that did more than put a message on the queue."""

    outcomes: Counter[str] = field(default_factory=Counter)
    buckets: Counter[int] = field(default_factory=Counter)
    seconds: float = 0.0

    def add(self, outcome: str, bucket: int, count: int, seconds: float) -> None:
        self.outcomes[outcome] += count
        if outcome != Outcome.QUEUED:
            self.buckets[bucket] += count
            self.seconds += seconds

    def quantile(self, share: float) -> float | None:
        """An estimate, which takes a bucket's deliveries to be spread evenly. It is never above the last bound."""
        rank = share * self.buckets.total()
        for bucket, count in sorted(self.buckets.items()):
            if rank <= count:
                low, high = (0.0, *BOUNDS)[bucket], (*BOUNDS, BOUNDS[-1])[bucket]
                return low + (high - low) * rank / count
            rank -= count
        return None


def first_start(span: int, now: float) -> float:
    return (now // span - SLOTS[span] + 1) * span


def over_time(tenants: list[str] | None, span: int, now: float) -> tuple[dict[float, Traffic], Traffic]:
    """The latest slots of this span, oldest first, and their sum. None stands for every tenant."""
    first = first_start(span, now)
    slots, whole = {first + span * number: Traffic() for number in range(SLOTS[span])}, Traffic()
    owners = [ALL_TENANTS] if tenants is None else tenants
    rows = Rollup.objects.filter(span=span, tenant__in=owners, start__range=(first, now))
    for start, *sums in rows.values_list("start", "outcome", "bucket").annotate(Sum("count"), Sum("seconds")):
        slots[start].add(*sums)
        whole.add(*sums)
    return slots, whole


def by_flow() -> dict[tuple[str, str], Traffic]:
    """Every delivery that there has ever been."""
    flows: dict[tuple[str, str], Traffic] = defaultdict(Traffic)
    columns = ("tenant", "flow", "outcome", "bucket", "count", "seconds")
    for tenant, flow, *sums in Rollup.objects.filter(span=FOREVER).values_list(*columns):
        flows[tenant, flow].add(*sums)
    return flows
