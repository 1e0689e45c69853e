"""Messages that a person sends from the admin."""

from flows.delivery.answers import Answer, refused
from flows.delivery.incoming import Incoming
from flows.delivery.intake import deliver
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store.session import writing
from flows.doors import schedule
from flows.doors.admission import without_token
from flows.language.program import Schedule
from tenants import audit
from tenants.gate import NOT_FOUND, too_large


def run_now(flow: ReadyFlow, line: Schedule) -> bool:
    """Queue a run of this line of the schedule, unless its last run is still going."""
    with writing() as session:
        if queued := schedule.fire_now(flow, line, session):
            audit.record(flow.tenant.slug, "flow.run", flow.full_name, line.text, flow.name)
    return queued


async def send(node: Node, full_name: str, incoming: Incoming) -> Answer:
    """Deliver as a caller's message is delivered. The person's role stands in for a key."""
    await node.refresh()
    if (flow := node.snapshot.flows.get(full_name)) is None:
        return refused(NOT_FOUND)
    if len(incoming.body) > flow.policy.max_size:
        return refused(too_large(flow.policy.max_size))
    return await deliver(node, flow, incoming, (), await without_token(flow, incoming))
