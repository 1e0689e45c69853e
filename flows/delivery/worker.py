"""Takes due messages from the queue, sharing its slots fairly among tenants and their flows."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from time import monotonic

from django.conf import settings
from msgspec import Struct
from msgspec.structs import replace

from flows.delivery import sql
from flows.delivery.node import Node
from flows.delivery.queued import Taken, run_queued
from flows.delivery.snapshot import ReadyFlow
from flows.delivery.store import LeaseLost, StoreDown, StoreError
from flows.delivery.unanswered import give_back
from flows.models import Message

log = logging.getLogger(__name__)
# How long a message that another process queued can go unnoticed.
LOOK_SECONDS = 0.1
FLOW_CONCURRENCY = 64


class _Ask(Struct):
    """So many of a lane's due messages. Those that have yet to start get `version_id`, and its `first_write`."""

    lane: str
    count: int
    cap: int | None
    first_write: str | None = None
    version_id: int | None = None


class Worker:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._tasks: set[asyncio.Task[None]] = set()
        # Slots in use, by lane and by tenant.
        self._busy: Counter[str] = Counter()
        self._next_look = 0.0

    async def serve(self) -> None:
        node = self.node
        loop = asyncio.get_running_loop()
        while not node.stopping.is_set():
            node.work_arrived.clear()
            if node.unavailable() is None:
                with suppress(StoreError):
                    await self._take_due()
            timer = loop.call_later(max(0.01, self._next_look - monotonic()), node.work_arrived.set)
            await node.work_arrived.wait()
            timer.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _take_due(self) -> None:
        node = self.node
        if monotonic() >= self._next_look:
            waits = await node.store.read(_seconds_until_due)
            node.due_lanes.update(lane for lane, wait in waits if wait <= 0)
            self._next_look = monotonic() + min([LOOK_SECONDS, *(wait for _, wait in waits if wait > 0)])
        asks = []
        reserved: Counter[str] = Counter()
        for lane in sorted(node.due_lanes, key=self._busy.__getitem__):
            if count := self._room(lane, reserved):
                node.due_lanes.discard(lane)
                asks.append((lane, count, self._claim(lane, count)))
        results = await asyncio.gather(*(claim for _, _, claim in asks), return_exceptions=True)
        for (lane, count, _), taken in zip(asks, results, strict=True):
            if isinstance(taken, StoreDown) and taken.unconfirmed:
                node.store.owe(give_back, taken.unconfirmed)
            if isinstance(taken, BaseException):
                continue
            if len(taken) == count or (taken and self._cap(lane)):
                node.due_lanes.add(lane)
            for each in taken:
                self._start(lane, each)

    def _cap(self, lane: str) -> int | None:
        flow = self.node.snapshot.flows.get(lane)
        return flow.program.queue.concurrency if flow else None

    def _room(self, lane: str, reserved: Counter[str]) -> int:
        """A tenant may hold no more slots than are left free, so others always find some. An idle lane gets one."""
        slug = lane.partition("/")[0]
        snapshot = self.node.snapshot
        tenant = snapshot.directory.tenants.get(slug)
        if tenant is None or not tenant.enabled or lane in snapshot.broken:
            self.node.due_lanes.discard(lane)
            return 0
        free = settings.FAREND_WORKER_CONCURRENCY - len(self._tasks) - reserved.total()
        share = (free - self._busy[slug] - reserved[slug]) // 2
        count: int = max(min(share, (self._cap(lane) or FLOW_CONCURRENCY) - self._busy[lane]), not self._busy[lane])
        reserved[slug] += count
        return int(count)

    def _claim(self, lane: str, count: int) -> asyncio.Future[list[Taken]]:
        flow, store = self.node.snapshot.flows.get(lane), self.node.store
        ask = _Ask(lane, count, self._cap(lane))
        if flow is not None and flow.canary is not None:
            return store.write(lambda session: _shared_out(_claim_due(session, ask), flow), ask.cap is not None)
        if flow is not None:
            ask.first_write, ask.version_id = flow.first_write, flow.version_id
        return store.submit(_claim_each, ask, ask.cap is not None)

    def _start(self, lane: str, taken: Taken) -> None:
        self._busy[lane] += 1
        self._busy[lane.partition("/")[0]] += 1
        self.node.leases[taken.id] = taken.epoch
        task = asyncio.create_task(self._run(lane, taken))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self, lane: str, taken: Taken) -> None:
        node = self.node
        try:
            await run_queued(node, lane, taken)
        except (StoreError, LeaseLost):
            pass  # The lease runs out, and the message is taken again.
        except Exception:
            log.exception("Message %s of %s could not be run.", taken.id, lane)
        finally:
            node.let_go(taken.id, taken.epoch)
            self._busy[lane] -= 1
            self._busy[lane.partition("/")[0]] -= 1
            if taken.order_key or self._cap(lane):
                node.due_lanes.add(lane)
            node.work_arrived.set()


def _seconds_until_due() -> list[tuple[str, float]]:
    session = sql.Session()
    return [(lane, due - session.now) for lane, due in session.query(sql.FIRST_DUE_BY_LANE)]


def _claim_each(session: sql.Session, asks: list[_Ask]) -> list[list[Taken]]:
    return [_claim_due(session, ask) for ask in asks]


def _claim_due(session: sql.Session, ask: _Ask) -> list[Taken]:
    now, lease_end, count = session.now, session.now + settings.FAREND_LEASE, ask.count
    if ask.cap is not None:
        # The flow's own limit holds across all workers. No lease ends later than one taken about now.
        [(running,)] = session.query(sql.COUNT_RUNNING, ask.lane, now, lease_end + 60)
        count = max(0, min(count, ask.cap - running))
    rows = session.query(sql.CLAIM_DUE, lease_end, ask.first_write, ask.version_id, ask.lane, now, count)
    return [Taken(*row) for row in sorted(rows)]


def _shared_out(taken: list[Taken], flow: ReadyFlow) -> list[Taken]:
    """Give each message that has yet to start the live version or the canary."""
    chosen = {each.seq: flow.version_for(each.dedup, each.id).version_id for each in taken if each.version_id is None}
    for version_id in set(chosen.values()):
        Message.objects.filter(seq__in=[seq for seq in chosen if chosen[seq] == version_id]).update(
            version_id=version_id
        )
    return [replace(each, version_id=chosen.get(each.seq, each.version_id)) for each in taken]
