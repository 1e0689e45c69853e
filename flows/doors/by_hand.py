"""Messages that a person sends from the admin."""

from connectors.connections.stored import load_connections, unmet
from flows.delivery.answers import Answer, refused
from flows.delivery.incoming import Incoming
from flows.delivery.intake import deliver
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow, load_version
from flows.delivery.runtime.versions import BrokenVersion
from flows.delivery.store.session import writing
from flows.doors import schedule
from flows.doors.admission import without_token
from flows.language.program import Schedule
from flows.models import Flow
from tenants import audit
from tenants.directory import load_directory
from tenants.gate import NOT_FOUND, too_large


def runnable(flow: Flow) -> ReadyFlow:
    """The live version, as a node would load it. Raises BrokenVersion, which says why a node could not."""
    if flow.live_id is None:
        raise BrokenVersion("the flow is not published")
    ready = load_version(load_directory().tenants[flow.tenant.slug], flow.live_id)
    if ready.program.connections and (
        why := unmet(ready.tenant.slug, ready.program.connections, *load_connections({}))
    ):
        raise BrokenVersion(why)
    return ready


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
