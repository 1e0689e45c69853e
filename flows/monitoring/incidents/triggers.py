"""A poll or a subscription that keeps failing."""

from collections.abc import Iterator

from django.conf import settings

from connectors.models import TriggerState
from flows.models import Incident
from flows.monitoring.incidents.table import Finding, Look, start_of

KIND = Incident.Kind.TRIGGER


def findings(look: Look) -> Iterator[Finding]:
    live = {
        (flow.tenant.slug, flow.name): trigger
        for flow in look.snapshot.flows.values()
        if (trigger := flow.program.trigger) and trigger.queued and flow.tenant.enabled
    }
    # Earlier versions of a flow leave rows behind. The one that was used last is the live version's.
    states = sorted(TriggerState.objects.defer("watermark") if live else (), key=_last_used)
    current = look.current(KIND)
    for key, state in {(each.tenant, each.flow): each for each in states}.items():
        if key not in live or state.failed is None:
            continue
        is_failing = state.failed > (state.worked or 0)
        # A subscription counts as working while it is slow to connect, and again between one failure and the next.
        if is_failing or (live[key].spec.kind != "poll" and state.failed > look.now - settings.FAREND_ALERT_CALM):
            since = start_of(current.get(key), state.failed)
            until = look.now if is_failing and state.held_until > look.now else state.failed
            reason = f"The trigger {live[key].name} of {state.flow} keeps failing: {state.error}"
            yield Finding(*key, [state.flow], reason, since, until - since >= settings.FAREND_ALERT_AFTER)


def _last_used(state: TriggerState) -> float:
    return max(state.worked or 0.0, state.failed or 0.0)
