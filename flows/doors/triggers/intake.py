"""Puts a trigger's events on the queue: many in one commit, and in the order in which they came."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256

from connectors.bindings.base import Event, Polled
from flows.delivery.incoming import Incoming
from flows.delivery.intake import enqueue, enqueue_with
from flows.delivery.recording.redaction import BODY_LIMIT
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store.transaction import StoreError
from flows.doors.triggers.state import Lease
from flows.message.body import Body

IN_FLIGHT = 1024
# Every other commit waits for such a one.
MOST_IN_ONE_COMMIT = 10_000


def incoming_of(event: Event, door: str) -> Incoming:
    payload = event.payload
    body = payload if isinstance(payload, Body) else Body.of_value(payload)
    incoming = Incoming(door, body.content_type, body.raw, list(event.headers), internal=body is not payload)
    incoming.facts, incoming.identity, incoming.unreadable = event.facts, event.identity, event.unreadable
    return incoming


def _identified(events: Iterable[Event], turn: str) -> Iterator[Event]:
    """Ids that hold only for one turn of a poll. Equal events within it are told apart by counting them."""
    counts: Counter[str] = Counter()
    for event in events:
        digest = sha256(turn.encode() + incoming_of(event, "").body).hexdigest()[:32]
        counts[digest] += 1
        yield replace(event, identity=f"poll {digest} {counts[digest]}")


class Intake:
    def __init__(self, node: Node, flow: ReadyFlow, door: str) -> None:
        self._node = node
        self._flow = flow
        self._door = door
        self._room = asyncio.Semaphore(IN_FLIGHT)
        self._turn = asyncio.Lock()
        self._pending: set[asyncio.Task[None]] = set()
        self._closed = False

    def accept(self, event: Event) -> asyncio.Future[None]:
        if self._closed:
            # Never done, so never acknowledged: the source offers it to the next subscriber.
            return self._node.loop.create_future()
        task = self._node.loop.create_task(self._take(event))
        self._pending.add(task)
        task.add_done_callback(self._done)
        return task

    async def take_poll(self, polled: Polled, lease: Lease) -> None:
        """Events that nothing would know again share their watermark's commit, so that no crash can repeat them.

        Too many for one commit are given ids instead.
        """
        node, events = self._node, polled.events
        flow = node.snapshot.flows.get(self._flow.full_name, self._flow)
        are_keyed = flow.program.dedup_key or any(event.identity for event in events)
        if not are_keyed and len(events) > MOST_IN_ONE_COMMIT:
            events, are_keyed = await asyncio.to_thread(list, _identified(events, lease.turn)), True
        if are_keyed or not events or node.unavailable():
            await asyncio.gather(*map(self.accept, events))
            await lease.note_success(polled.watermark)
        else:
            messages = [incoming_of(event, self._door) for event in events]
            await enqueue_with(node, flow, messages, lease.success(polled.watermark))

    async def close(self) -> None:
        """Take no more, and wait for those that are under way."""
        self._closed = True
        if self._pending:
            await asyncio.wait(self._pending)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._pending.discard(task)
        if not task.cancelled():
            task.exception()  # A binding stops at its first failure, and looks at none of the others.

    async def _take(self, event: Event) -> None:
        incoming = incoming_of(event, self._door)
        # The journal row of a large body is made in a thread, where the next event could overtake it.
        async with self._turn:
            await self._room.acquire()
            if len(incoming.body) > BODY_LIMIT // 2:
                return await self._commit(incoming, event)
        return await self._commit(incoming, event)

    async def _commit(self, incoming: Incoming, event: Event) -> None:
        node = self._node
        try:
            flow = node.snapshot.flows.get(self._flow.full_name, self._flow)
            answer = None if node.unavailable() else await enqueue(node, flow, incoming, event.file_place)
        finally:
            self._room.release()
        # The duplicate of a parked message is refused too, but for good, and that message is on disk.
        if answer is None or "Retry-After" in dict(answer.headers):
            raise StoreError("an event could not be stored for now")
