"""Runs one message that a worker has claimed."""

import asyncio

from flows.delivery.arrival import Arrival
from flows.delivery.attempt.attempt import Attempt
from flows.delivery.incoming import unsealed
from flows.delivery.ledger.entries import in_force, load_history, needs_a_person
from flows.delivery.queue.claims import Claim, Taken, give_up
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.runtime.versions import BrokenVersion
from flows.engine.errors import FlowError
from flows.models import Message
from tenants.crypto import UnsealError


async def run_queued(node: Node, full_name: str, taken: Taken) -> None:
    tenant = full_name.partition("/")[0]
    while not _reserve(node, tenant, taken.size):
        await asyncio.sleep(0.05)
    try:
        flow = node.snapshot.versions.get(taken.version_id or 0) or await _version(node, full_name, taken)
        await _attempt(node, flow, taken)
    except (BrokenVersion, UnsealError) as error:
        reason = str(error)
        await node.store.write(lambda session: give_up(session, taken, reason))
    finally:
        node.gate.release(taken.size)
        node.queued_bytes[tenant] -= taken.size


def _reserve(node: Node, tenant: str, size: int) -> bool:
    """One tenant's backlog gets a quarter of the memory budget, or it could shut the doors on everyone."""
    held = node.queued_bytes[tenant]
    if (held and held + size > node.gate.memory_budget // 4) or node.gate.reserve(size) is not None:
        return False
    node.queued_bytes[tenant] = held + size
    return True


async def _version(node: Node, full_name: str, taken: Taken) -> ReadyFlow:
    # Another node may have accepted the message under a publication that we have yet to see.
    await node.refresh()
    snapshot = node.snapshot
    if taken.version_id is not None:
        return await node.version(snapshot.directory.tenants[full_name.partition("/")[0]], taken.version_id)
    if full_name not in snapshot.flows:
        raise BrokenVersion(snapshot.broken.get(full_name, "the flow is not published"))
    flow = snapshot.flows[full_name].version_for(taken.dedup, taken.id)
    await node.store.write(lambda _: Message.objects.filter(seq=taken.seq).update(version_id=flow.version_id))
    return flow


async def _attempt(node: Node, flow: ReadyFlow, taken: Taken) -> None:
    incoming = unsealed(taken.payload or await node.store.read(_payload, taken.seq))
    history = await node.store.read(load_history, taken.id) if taken.epoch > 1 else []
    arrival = Arrival(flow, incoming)
    token = arrival.token(taken.id, taken.attempts)
    error, handle = None, True
    try:
        arrival.read_keys(token)
    except FlowError as unreadable:
        # A key that a later version added cannot be held against a message, unless its steps depend on it.
        error = unreadable if incoming.unkeyed or flow.program.correlation_key else None

    over = taken.attempts - flow.program.queue.max_attempts
    if taken.mode == "sync" or over > 0:
        # Nobody waits for a sync message any more: it is parked if a write is in doubt, or left for a resend.
        error = FlowError("crashed", "the process that ran this message stopped before it had finished")
        handle = any(map(needs_a_person, in_force(history).values())) if taken.mode == "sync" else over == 1
    claim = Claim(
        *(taken.id, taken.epoch, taken.attempts, taken.accepted, taken.mode),
        *(taken.dedup is not None, taken.order_key, taken.last_delivery),
    )
    await Attempt(node, arrival, token, claim, history).deliver(error, handle)


def _payload(seq: int) -> bytes:
    return bytes(Message.objects.values_list("payload", flat=True).get(seq=seq) or b"")
