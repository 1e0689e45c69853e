"""Runs one message that a worker has claimed."""

import asyncio
from collections.abc import Callable

from flows.delivery.arrival import Arrival
from flows.delivery.attempt.attempt import Attempt
from flows.delivery.incoming import Incoming, unsealed
from flows.delivery.ledger.entries import NOTES, Entry, in_force, load_history, needs_a_person
from flows.delivery.queue.claims import Claim, Taken, give_back, give_up, unsend
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.runtime.versions import BrokenVersion
from flows.delivery.store.transaction import StoreDown
from flows.engine.errors import FlowError
from flows.models import Decision, Message
from tenants.crypto import UnsealError


async def run_queued(node: Node, full_name: str, taken: Taken, is_trial: bool, on_end: Callable[[], None]) -> None:
    tenant = full_name.partition("/")[0]
    while not _reserve(node, tenant, taken.size):
        if node.stopping.is_set():
            return await node.store.submit(give_back, [taken])
        if taken.epoch == 1 and taken.first_write:
            try:
                await node.store.submit(unsend, taken.id)
            except StoreDown:
                return node.store.owe(give_back, [taken])
            taken.first_write = None
        await asyncio.sleep(0.05)
    try:
        incoming = unsealed(taken.payload or await node.store.read(_payload, taken.seq))
        history = await node.store.read(load_history, taken.id) if taken.epoch > 1 else []
        flow = node.snapshot.versions.get(taken.version_id or 0) if taken.epoch == 1 else None
        if flow := flow or await _version(node, full_name, taken, incoming, history):
            await _attempt(node, Arrival(flow, incoming), taken, history, is_trial, on_end)
        else:
            await node.store.submit(give_back, [taken])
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


async def _version(
    node: Node, full_name: str, taken: Taken, incoming: Incoming, history: list[Entry]
) -> ReadyFlow | None:
    """The live one, unless the message has a write that rests on its own. None if the flow is no longer published."""
    if taken.version_id is not None and taken.version_id not in node.snapshot.versions:
        await node.refresh()  # Another node may have begun it under a publication that we have yet to see.
    if (live := node.snapshot.flows.get(full_name)) is None:
        return None
    flow = live.version_for(taken.dedup, taken.id)
    if flow.version_id == taken.version_id:
        return flow
    # A fork is made for the subflow of its own version, and leaves that only after a failure.
    is_tied = incoming.subflow and (taken.attempts == 1 or incoming.subflow not in flow.program.subflows)
    has_writes = any(entry.kind not in NOTES for entry in in_force(history).values())
    if taken.version_id is not None and (is_tied or has_writes or taken.mode == "sync"):
        return await node.version(live.tenant, taken.version_id)
    await node.store.write(lambda _: Message.objects.filter(seq=taken.seq).update(version_id=flow.version_id))
    return flow


async def _attempt(
    node: Node, arrival: Arrival, taken: Taken, history: list[Entry], is_trial: bool, on_end: Callable[[], None]
) -> None:
    flow, incoming = arrival.flow, arrival.incoming
    token = arrival.token(taken.id, taken.attempts)
    error, handle = None, True
    try:
        arrival.read_keys(token)
    except FlowError as unreadable:
        # A key that a later version added cannot be held against a message, unless its steps depend on it.
        error = unreadable if incoming.unkeyed or flow.program.correlation_key else None
    if incoming.unreadable and not await node.store.read(_was_retried, taken.id):
        cause = f"the message cannot be decoded: {incoming.unreadable}"
        error = FlowError("unreadable", cause, status=400, outcome="rejected")

    over = taken.attempts - flow.program.queue.max_attempts
    if taken.mode == "sync" or over > 0:
        # Nobody waits for a sync message any more: it is parked if a write is in doubt, or left for a resend.
        error = FlowError("crashed", "the process that ran this message stopped before it had finished")
        handle = any(map(needs_a_person, in_force(history).values())) if taken.mode == "sync" else over == 1
    claim = Claim(
        *(taken.id, taken.epoch, taken.attempts, taken.accepted, taken.mode),
        *(taken.dedup is not None, taken.order_key, taken.last_delivery, taken.awaits, is_trial),
        taken.first_write if taken.epoch == 1 else None,
        taken.made,
    )
    attempt = Attempt(node, arrival, token, claim, history)
    attempt.on_end = on_end
    await attempt.deliver(error, handle)


def _was_retried(message: str) -> bool:
    return Decision.objects.filter(message=message).exists()


def _payload(seq: int) -> bytes:
    return bytes(Message.objects.values_list("payload", flat=True).get(seq=seq) or b"")
