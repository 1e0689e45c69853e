"""Ends correlations whose deadline has passed: marks each, journals it, and queues its timeout flow, in one commit."""

from functools import partial

from flows.delivery.answers import problem_of
from flows.delivery.arrival import Arrival, Keys
from flows.delivery.ids import new_id
from flows.delivery.incoming import Incoming
from flows.delivery.queue import correlations
from flows.delivery.queue.admission import Admission, admit
from flows.delivery.recording.row import Lineage, journal_row
from flows.delivery.recording.trace import Extras, Trace
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.runtime.versions import BrokenVersion
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.sql import JournalRow
from flows.engine.errors import FlowError
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.storage import pack
from flows.models import Correlation
from flows.models.correlation import CorrelationState

BATCH = 100


async def reconcile(node: Node) -> bool:
    """True if there may be more to do."""
    tenants = node.snapshot.directory.tenants
    paused = [slug for slug, tenant in tenants.items() if not tenant.enabled]
    rows = await node.store.read(_overdue, paused)
    ends = []
    for row in rows:
        if row.tenant in tenants:
            try:
                flow = await node.version(tenants[row.tenant], row.version_id)
            except BrokenVersion:
                flow = None
            ends.append(node.store.write(await _ending(row, flow)))
    flows = [await end for end in ends]
    for full_name in filter(None, flows):
        node.announce(full_name)
    return len(ends) == BATCH


def _overdue(paused: list[str]) -> list[Correlation]:
    session = Session()
    if not session.query(sql.ANY_PAST_DEADLINE, session.now):
        return []
    return list(correlations.overdue(session.now).exclude(tenant__in=paused).order_by("deadline")[:BATCH])


async def _ending(row: Correlation, flow: ReadyFlow | None) -> partial[str | None]:
    """Without a flow that can run there is no journal row; the timeout message becomes a dead letter that says why."""
    value = correlations.state_of(row)
    try:
        body = Body.of_value(value["state"])
        content = body.content_type, body.raw
    except MessageError:
        content = "", b""
    incoming = Incoming("timeout", *content, correlation=pack(value), parent=row.opener, internal=True)
    timed_out = None
    if flow is not None:
        error = FlowError("correlation", "no reply came before the correlation's deadline", status=410)
        arrival = Arrival(flow, incoming, keys=Keys(correlation=value["key"]))
        timed_out = await journal_row(
            arrival, problem_of(error), Lineage(), Trace(flow.mask_rules, (), extras=Extras(error))
        )
    handover = None
    if target := row.timeout_flow:
        incoming.subflow = row.timeout_subflow
        version_id = row.version_id if row.timeout_subflow else None
        handover = Admission(
            new_id(), row.tenant, target, f"{row.tenant}/{target}", True, incoming.sealed(), version_id
        )
    return partial(_end, row=row, timed_out=timed_out, handover=handover)


def _end(session: Session, row: Correlation, timed_out: JournalRow | None, handover: Admission | None) -> str | None:
    still_overdue = correlations.overdue(session.now).filter(pk=row.pk, opener=row.opener)
    if not still_overdue.update(state=CorrelationState.OVERDUE, ended=session.now):
        return None
    session.journal([timed_out] if timed_out else [])
    if handover is None:
        return None
    admit(session, [handover])
    return handover.full_name
