"""Prometheus's metrics. All come from the database, so every process gives those of the whole installation."""

from collections.abc import Iterator
from itertools import accumulate

from django.db.models import Count, Sum
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from flows.delivery.store.session import Session
from flows.models import Correlation, FarEnd, Flow, RefusalCount
from flows.models.correlation import CorrelationState
from flows.models.journal import Outcome
from flows.models.monitoring import BOUNDS
from flows.monitoring import rollups
from flows.monitoring.backlog import Backlog, backlogs
from flows.monitoring.heartbeats import role_states
from flows.monitoring.incidents.table import open_incidents

FLOW = ["tenant", "flow"]


def exposition() -> bytes:
    registry = CollectorRegistry()
    registry.register(_Installation())
    return generate_latest(registry)


class _Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        now = Session().now
        # A live flow's series start at zero, or Prometheus could not see its first failure as an increase.
        live = list(Flow.objects.filter(live__isnull=False).values_list("tenant__slug", "name"))
        yield from _deliveries(live)
        yield from _backlogs(live, now)
        yield _incidents()
        yield _far_ends()
        yield _refusals()
        yield _correlations()
        roles = GaugeMetricFamily("farend_role_processes", "Processes that run this role.", labels=["role"])
        for state in role_states(now):
            roles.add_metric([state.role], state.processes)
        yield roles


def _deliveries(live: list[tuple[str, str]]) -> Iterator[Metric]:
    counts = CounterMetricFamily("farend_deliveries", "Deliveries by outcome.", labels=[*FLOW, "outcome"])
    times = HistogramMetricFamily("farend_delivery_seconds", "How long deliveries took.", labels=FLOW)
    edges = [*map(str, BOUNDS), "+Inf"]
    for flow, traffic in sorted(({flow: rollups.Traffic() for flow in live} | rollups.by_flow()).items()):
        for outcome in Outcome.values:
            counts.add_metric([*flow, outcome], traffic.outcomes[outcome])
        if traffic.buckets:
            within = accumulate(traffic.buckets[bucket] for bucket in range(len(edges)))
            times.add_metric(flow, list(zip(edges, within, strict=True)), traffic.seconds)
    yield from (counts, times)


def _backlogs(live: list[tuple[str, str]], now: float) -> Iterator[Metric]:
    depth = GaugeMetricFamily("farend_queue_messages", "Messages that wait or run.", labels=FLOW)
    age = GaugeMetricFamily("farend_queue_oldest_seconds", "The age of the oldest of them.", labels=FLOW)
    dead = GaugeMetricFamily("farend_dead_letters", "Dead letters, parked ones included.", labels=FLOW)
    for full_name, backlog in sorted(({"/".join(flow): Backlog() for flow in live} | backlogs()).items()):
        flow = full_name.split("/", 1)
        depth.add_metric(flow, backlog.queued)
        age.add_metric(flow, max(0.0, now - (backlog.oldest or now)))
        dead.add_metric(flow, backlog.dead)
    yield from (depth, age, dead)


def _incidents() -> Metric:
    labels = ["tenant", "kind", "subject"]
    incidents = GaugeMetricFamily("farend_incidents", "1 for each open incident.", labels=labels)
    for names in open_incidents().values_list(*labels):
        incidents.add_metric(names, 1)
    return incidents


def _far_ends() -> Metric:
    labels = ["tenant", "far_end", "state"]
    states = GaugeMetricFamily("farend_far_end_state", "1 for the state that each far end is in.", labels=labels)
    for names in FarEnd.objects.order_by("tenant", "name").values_list("tenant", "name", "state"):
        states.add_metric(names, 1)
    return states


def _refusals() -> Metric:
    labels = [*FLOW, "door", "reason"]
    refusals = CounterMetricFamily("farend_refusals", "Callers that a door turned away.", labels=labels)
    for *names, count in RefusalCount.objects.values_list(*labels).annotate(Sum("count")):
        refusals.add_metric(names, count)
    return refusals


def _correlations() -> Metric:
    labels = [*FLOW, "state"]
    correlations = GaugeMetricFamily("farend_correlations", "Correlations that are open or overdue.", labels=labels)
    rows = Correlation.objects.filter(state__in=[CorrelationState.OPEN, CorrelationState.OVERDUE])
    for *names, count in rows.values_list(*labels).annotate(Count("pk")):
        correlations.add_metric(names, count)
    return correlations
