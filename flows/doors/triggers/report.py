"""How each live poll and subscription is faring, for the command line and the admin."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.db.models import F

from connectors.models import TriggerState
from flows.delivery.runtime.snapshot import Snapshot, refreshed
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.doors.triggers.state import source_of
from flows.language.program import Program
from flows.models import FlowVersion


def trigger_rows() -> Iterator[dict[str, Any]]:
    states = {(row.tenant, row.flow, row.source): row for row in TriggerState.objects.defer("watermark")}
    snapshot = refreshed(None)
    for full_name, program in sorted(_programs(snapshot)):
        trigger = program.trigger
        if trigger is None or not trigger.queued:
            continue
        state = states.get((program.tenant, program.name, source_of(trigger))) or TriggerState()
        yield {
            "tenant": program.tenant,
            "flow": program.name,
            "trigger": trigger.name,
            "kind": trigger.spec.kind,
            "connection": trigger.connection or None,
            "state": "broken" if full_name in snapshot.broken else _state(state),
            "worked": _moment(state.worked),
            "failed": None if full_name in snapshot.broken else _moment(state.failed),
            "error": snapshot.broken.get(full_name) or state.error or None,
        }


def _programs(snapshot: Snapshot) -> Iterator[tuple[str, Program]]:
    yield from ((full_name, flow.program) for full_name, flow in snapshot.flows.items())
    for full_name in snapshot.broken:
        tenant, _, name = full_name.partition("/")
        with suppress(BrokenVersion, FlowVersion.DoesNotExist):
            version = FlowVersion.objects.get(flow__tenant__slug=tenant, flow__name=name, flow__live=F("pk"))
            yield full_name, load_program(version.pk)


def _state(state: TriggerState) -> str:
    if state.held_until < time.time():
        return "stopped"
    return "failing" if (state.failed or 0) > (state.worked or 0) else "running"


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
