"""The gate as every door asks it."""

import asyncio

from flows.delivery.incoming import Incoming
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.engine.errors import FlowError
from tenants.gate import NOT_FOUND, Refusal


def let_in(node: Node, key: str | None, tenant: str, name: str, size: int | None) -> ReadyFlow | Refusal:
    """The flow, if this caller may send it a body of this size now. Nothing of the body need have been read."""
    if refusal := node.unavailable():
        return refusal
    snapshot, full_name = node.snapshot, f"{tenant}/{name}"
    flow = snapshot.flows.get(full_name)
    if flow is not None and flow.program.library:
        flow = None
    refusal = node.gate.admit(snapshot.directory, key, tenant, name, flow.policy if flow else None, size)
    if refusal is NOT_FOUND and full_name in snapshot.broken:
        return Refusal(503, "broken", f"This flow cannot run: {snapshot.broken[full_name]}", 30)
    return refusal or flow or NOT_FOUND


async def without_token(flow: ReadyFlow, incoming: Incoming) -> FlowError | None:
    """With `auth: wsse`, takes the key out of an envelope. If that cannot be done, gives the reason to reject it."""
    if flow.program.auth.scheme != "wsse":
        return None
    from flows.doors.soap import wsse  # few flows need it

    return await asyncio.to_thread(wsse.take_token_out, incoming)
