"""The gate as every door asks it."""

from flows.delivery.node import Node
from flows.delivery.snapshot import ReadyFlow
from tenants.gate import NOT_FOUND, Refusal


def let_in(node: Node, key: str | None, tenant: str, name: str, size: int | None) -> ReadyFlow | Refusal:
    """The flow, if this caller may send it a body of this size now. Nothing of the body need have been read."""
    if refusal := node.unavailable():
        return refusal
    snapshot, lane = node.snapshot, f"{tenant}/{name}"
    flow = snapshot.flows.get(lane)
    if flow is not None and flow.program.library:
        flow = None
    refusal = node.gate.admit(snapshot.directory, key, tenant, name, flow.policy if flow else None, size)
    if refusal is NOT_FOUND and lane in snapshot.broken:
        return Refusal(503, "broken", f"This flow cannot run: {snapshot.broken[lane]}", 30)
    return refusal or flow or NOT_FOUND
