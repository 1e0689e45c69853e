"""A queue whose oldest message has waited too long, for no reason that the operator has chosen or been told of."""

from collections.abc import Iterator

from django.conf import settings

from flows.models import Incident
from flows.monitoring.backlog import Backlog
from flows.monitoring.incidents import far_ends
from flows.monitoring.incidents.table import Finding, Look

KIND = Incident.Kind.QUEUE
# As `fewest`, of a queue that is held up now. Whatever it has afterwards is fewer.
_HELD = 2**62


def findings(look: Look, backlogs: dict[str, Backlog]) -> Iterator[Finding]:
    """A queue that was held up may take as long as it needs to drain, so long as it keeps getting shorter."""
    limit, now, current = settings.FAREND_ALERT_QUEUE_AGE, look.now, look.current(KIND)
    waiting = {name: (each.queued, each.oldest) for name, each in backlogs.items() if each.oldest is not None}
    held, explained = far_ends.held_flows() if waiting else set(), far_ends.explained_until(look)
    span = f"{limit / 60:g} minutes" if limit >= 120 else f"{limit:g} s"
    for full_name, (queued, oldest) in waiting.items():
        tenant, _, flow = full_name.partition("/")
        row = current.get((tenant, flow))
        # Retried dead letters are old from the start, so a queue is watched for half of the time at least.
        since, fewest = (row.since, row.fewest) if row else (max(oldest, now - limit / 2), None)
        is_known = not look.snapshot.runs(full_name) or explained.get(full_name) == now
        is_held = is_known or full_name in held
        if row and row.opened:
            if now - oldest < limit:
                continue
        elif is_held:
            # Short outages, of which nobody is told, excuse a queue only once until it has drained.
            fewest = _HELD if is_known or fewest is None else fewest
        elif fewest is not None and queued < fewest:
            since, fewest = now, queued
        elif now - oldest < limit / 2:
            continue
        ripe = not is_held and now - max(since, oldest) >= limit
        reason = f"Messages of {flow} have been in the queue for more than {span}"
        yield Finding(tenant, flow, [flow], reason, since, ripe, fewest)
