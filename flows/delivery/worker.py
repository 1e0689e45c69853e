"""Takes due messages from the queue, sharing its slots fairly among tenants and their flows."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from time import monotonic

from django.conf import settings

from flows.delivery.attempt.attempt import Attempt
from flows.delivery.attempt.queued import run_queued
from flows.delivery.queue.claims import Ask, Taken, claim_due, claim_each, give_back, seconds_until_due, shared_out
from flows.delivery.runtime.node import Node, seconds_to_tick
from flows.delivery.store.transaction import LeaseLost, StoreDown, StoreError

log = logging.getLogger(__name__)
# How long a message that another process queued can go unnoticed.
LOOK_SECONDS, IDLE_LOOK_SECONDS = 0.1, 0.2
_IDLE_AFTER = 5.0
FLOW_CONCURRENCY = 64


class Worker:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._tasks: set[asyncio.Task[None]] = set()
        # Slots in use, by full name and by tenant.
        self._busy: Counter[str] = Counter()
        self._next_look = self._last_start = 0.0

    async def serve(self) -> None:
        node = self.node
        loop = asyncio.get_running_loop()
        while not node.stopping.is_set():
            node.work_arrived.clear()
            if node.may_work():
                with suppress(StoreError):
                    await self._take_due()
            timer = loop.call_later(max(0.01, self._next_look - monotonic()), node.work_arrived.set)
            await node.work_arrived.wait()
            timer.cancel()
        # Again and again, since a message that has only just been claimed has no attempt yet.
        while self._tasks:
            for each in node.watchdog.watched():
                if isinstance(each, Attempt):
                    each.interrupt()
            await asyncio.wait(self._tasks, timeout=LOOK_SECONDS)

    async def _take_due(self) -> None:
        node = self.node
        if monotonic() >= self._next_look:
            waits = await node.store.read(seconds_until_due)
            node.due_flows.update(full_name for full_name, wait in waits if wait <= 0)
            period = IDLE_LOOK_SECONDS if monotonic() > self._last_start + _IDLE_AFTER else LOOK_SECONDS
            self._next_look = monotonic() + min([seconds_to_tick(period), *(wait for _, wait in waits if wait > 0)])
        if node.health.troubled:
            node.due_flows -= node.health.resting()
        asks = []
        reserved: Counter[str] = Counter()
        for full_name in sorted(node.due_flows, key=self._busy.__getitem__):
            if count := self._room(full_name, reserved):
                node.due_flows.discard(full_name)
                asks.append((full_name, count, self._claim(full_name, count)))
        results = await asyncio.gather(*(claim for _, _, claim in asks), return_exceptions=True)
        for (full_name, count, _), taken in zip(asks, results, strict=True):
            if isinstance(taken, StoreDown) and taken.unconfirmed:
                node.store.owe(give_back, taken.unconfirmed)
            if isinstance(taken, BaseException):
                continue
            if len(taken) == count or (taken and self._cap(full_name)):
                node.due_flows.add(full_name)
            for each in taken:
                self.start(full_name, each)

    def _cap(self, full_name: str) -> int | None:
        flow = self.node.snapshot.flows.get(full_name)
        return flow.program.queue.concurrency if flow else None

    def _room(self, full_name: str, reserved: Counter[str]) -> int:
        """A tenant may hold no more slots than are left free, so others always find some. An idle flow gets one."""
        slug = full_name.partition("/")[0]
        if not self.node.snapshot.runs(full_name):
            self.node.due_flows.discard(full_name)
            return 0
        free = settings.FAREND_WORKER_CONCURRENCY - len(self._tasks) - reserved.total()
        share = (free - self._busy[slug] - reserved[slug]) // 2
        count: int = max(
            min(share, (self._cap(full_name) or FLOW_CONCURRENCY) - self._busy[full_name]), not self._busy[full_name]
        )
        reserved[slug] += count
        return int(count)

    def _claim(self, full_name: str, count: int) -> asyncio.Future[list[Taken]]:
        flow, store = self.node.snapshot.flows.get(full_name), self.node.store
        ask = Ask(full_name, count, self._cap(full_name))
        if flow is not None and flow.canary is not None:
            return store.write(lambda session: shared_out(claim_due(session, ask), flow), ask.cap is not None)
        if flow is not None:
            ask.version_id, ask.first_write = flow.version_id, self.node.first_writes.expected(flow.version_id)
        return store.submit(claim_each, ask, ask.cap is not None)

    def start(self, full_name: str, taken: Taken, is_trial: bool = False) -> None:
        self._last_start = monotonic()
        self._busy[full_name] += 1
        self._busy[full_name.partition("/")[0]] += 1
        self.node.leases[taken.id] = taken.epoch
        task = asyncio.create_task(self._run(full_name, taken, is_trial))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self, full_name: str, taken: Taken, is_trial: bool) -> None:
        node, has_slot = self.node, True

        def free_slot() -> None:
            """Once its calls are over, so that the next claim can share a commit with its settlement."""
            nonlocal has_slot
            if has_slot:
                has_slot = False
                self._busy[full_name] -= 1
                self._busy[full_name.partition("/")[0]] -= 1
                node.work_arrived.set()

        try:
            await run_queued(node, full_name, taken, is_trial, free_slot)
        except (StoreError, LeaseLost):
            pass  # The lease runs out, and the message is taken again.
        except Exception:
            log.exception("Message %s of %s could not be run.", taken.id, full_name)
        finally:
            node.let_go(taken.id, taken.epoch)
            free_slot()
            if taken.order_key or self._cap(full_name):
                node.due_flows.add(full_name)
            node.work_arrived.set()
