"""The diagram on a delivery's page."""

from typing import Any

from django import template

from flows.delivery.recording.record import stored_rerun_data
from flows.delivery.runtime.versions import StoredWorkspace
from flows.editor.graph import graph_of
from flows.editor.path_taken import mark_path
from flows.journal.description import record_of
from flows.language.compiler import compile_flow
from flows.models import Delivery, FlowVersion

register = template.Library()


@register.inclusion_tag("flows/path_taken.html")
def path_taken(row: Delivery, version: FlowVersion) -> dict[str, Any]:
    record = record_of(row)
    if record.rerun_data == b"":
        return {}  # It was too large to keep, and only it says whether the delivery began in a subflow.
    sequences = graph_of(compile_flow(version.source, StoredWorkspace(version, version)))
    subflow = stored_rerun_data(record.rerun_data).subflow if record.rerun_data else None
    first = mark_path(sequences, ((place, state) for place, _, state in record.steps), subflow)
    return {"path": {"sequences": sequences, "first": first}}
