"""Sharing worker processes among the transforms of one event loop.

Each stylesheet has a queue of its own, and a worker serves one queue at a time, so a slow one holds up no other.
Quick jobs are sent ahead in batches, which keeps a worker busy and costs few system calls.
"""

import asyncio
import os
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from flows.message.errors import NotXml, TransformError
from flows.message.xslt.process import Process
from flows.message.xslt.protocol import EXHAUSTED, RESULT, UNREADABLE, Param, Sheet, take_frames

WORKERS_PER_SHEET = min(max(os.cpu_count() or 1, 2), 8)
MAX_WORKERS = 4 * WORKERS_PER_SHEET
MAX_AHEAD = 32  # jobs sent to one worker and not yet answered
SLOW = 0.25  # seconds after which nothing is left waiting behind a job
TICK = 0.05
LARGE = 2 << 20  # bytes of a message after which its worker ends, to give the memory back

_pools: dict[asyncio.AbstractEventLoop, "Pool"] = {}


@dataclass(slots=True, eq=False)
class Job:
    raw: bytes
    params: dict[str, Param]
    timeout: float
    max_size: int
    deadline: float
    reply: asyncio.Future[tuple[Any, ...]]

    def fail(self, reason: str) -> None:
        if not self.reply.done():
            self.reply.set_result((EXHAUSTED, reason))

    def expire(self, now: float) -> None:
        if now >= self.deadline:
            self.fail(f"it did not finish within {self.timeout:g}s (`timeout`)")


async def run(sheet: Sheet, raw: bytes, params: dict[str, Param], timeout: float, max_size: int) -> tuple[str, bytes]:
    """The content type and bytes of one transform. The time limit includes any wait for a worker."""
    loop = asyncio.get_running_loop()
    pool = _pools.get(loop) or _pools.setdefault(loop, Pool(loop))
    job = Job(raw, params, timeout, max_size, time.monotonic() + timeout, loop.create_future())
    pool.submit(sheet, job)
    try:
        reply = await job.reply
    except asyncio.CancelledError:
        pool.abandon()
        raise
    if reply[0] == RESULT:
        return reply[1], reply[2]
    raise NotXml(reply[1]) if reply[0] == UNREADABLE else TransformError(f"the stylesheet failed: {reply[1]}")


class SheetQueue:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.waiting: deque[Job] = deque()
        self.leases: list[Lease] = []


class Lease:
    """A worker while it has jobs of one queue. It is running the first of `jobs`."""

    def __init__(self, pool: "Pool", queue: SheetQueue) -> None:
        self.pool = pool
        self.queue = queue
        self.process = Process.take(queue.sheet)
        self.is_ready = queue.sheet.digest in self.process.digests  # it has started, and compiled the sheet
        self.jobs: deque[Job] = deque()
        self.since = time.monotonic()
        self.is_slow = False  # it takes no more jobs, and ends after the first
        self._unsent = bytearray()
        self._is_blocked = False
        self._received = bytearray()
        self._descriptor = self.process.channel.fileno()
        pool.loop.add_reader(self._descriptor, self._read)
        queue.leases.append(self)

    def add(self, job: Job) -> None:
        self.jobs.append(job)
        self._unsent += self.process.request(self.queue.sheet, job.raw, job.params, job.timeout, job.max_size)

    def flush(self) -> None:
        if not self._unsent:
            return
        try:
            del self._unsent[: self.process.channel.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # the worker is dead, as reading will find
            self._unsent.clear()
        if self._is_blocked != bool(self._unsent):
            self._is_blocked = not self._is_blocked
            if self._is_blocked:
                self.pool.loop.add_writer(self._descriptor, self.flush)
            else:
                self.pool.loop.remove_writer(self._descriptor)

    def _read(self) -> None:
        try:
            chunk = self.process.channel.recv(1 << 17)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        self.pool.wake()
        if not chunk:
            if self.jobs:
                self.jobs[0].fail("its process ended, most likely for lack of memory")
            self.end()
            return
        self._received += chunk
        for reply in take_frames(self._received):
            job = self.jobs.popleft()
            self.since, self.is_ready = time.monotonic(), True
            if not job.reply.done():
                job.reply.set_result(reply)
            if self.is_slow or reply[0] == EXHAUSTED or len(job.raw) > LARGE:
                self.end()
                return

    def inspect(self, now: float) -> None:
        for job in self.jobs:
            job.expire(now)
        if self.jobs and now - self.since > SLOW:
            if self.jobs[0].reply.done():
                self.end()
            elif len(self.jobs) > 1:
                self.is_slow = True
                self._return_jobs(keep=1)

    def _return_jobs(self, keep: int) -> None:
        """Transforms change nothing, so one that was sent to this worker may safely go to another."""
        while len(self.jobs) > keep:
            self.queue.waiting.appendleft(self.jobs.pop())

    def end(self) -> None:
        self._return_jobs(keep=0)
        self._detach()
        self.process.end()

    def release(self) -> None:
        self._detach()
        self.process.give_back()

    def _detach(self) -> None:
        self.queue.leases.remove(self)
        self.pool.loop.remove_reader(self._descriptor)
        if self._is_blocked:
            self.pool.loop.remove_writer(self._descriptor)


class Pool:
    """Exists only while its loop has transforms to run."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._queues: dict[int, SheetQueue] = {}
        self._is_awake = False
        self._timer = loop.call_later(TICK, self._tick)

    def submit(self, sheet: Sheet, job: Job) -> None:
        # By identity, not digest: two flows that share a stylesheet's text do not share its queue.
        queue = self._queues.get(id(sheet)) or self._queues.setdefault(id(sheet), SheetQueue(sheet))
        queue.waiting.append(job)
        self.wake()

    def wake(self) -> None:
        """Dispatch once, after the loop has gathered all that is ready."""
        if not self._is_awake:
            self._is_awake = True
            self.loop.call_soon(self._dispatch)

    def abandon(self) -> None:
        """End the workers that nobody waits for, now: the loop may be about to close."""
        for lease in self._leases():
            if lease.jobs and all(job.reply.done() for job in lease.jobs):
                lease.end()
        self.wake()

    def _leases(self) -> list[Lease]:
        return [lease for queue in self._queues.values() for lease in queue.leases]

    def _tick(self) -> None:
        self._timer = self.loop.call_later(TICK, self._tick)
        now = time.monotonic()
        for queue in self._queues.values():
            for job in queue.waiting:
                job.expire(now)
        for lease in self._leases():
            lease.inspect(now)
        self.wake()

    def _dispatch(self) -> None:
        self._is_awake = False
        queues = list(self._queues.values())
        # While a queue has no worker at all, the others let theirs run dry, so that each gets its turn.
        is_crowded = len(self._leases()) >= MAX_WORKERS and any(not queue.leases for queue in queues)
        for queue in queues:
            if not is_crowded:
                self._fill(queue, may_grow=False)
            for lease in [lease for lease in queue.leases if not lease.jobs]:
                lease.release()
                self._queues[id(queue.sheet)] = self._queues.pop(id(queue.sheet))
        for queue in sorted(self._queues.values(), key=lambda queue: len(queue.leases)):
            self._fill(queue, may_grow=True)
            for lease in queue.leases:
                lease.flush()
            if not queue.waiting and not queue.leases:
                del self._queues[id(queue.sheet)]
        if not self._queues and _pools.get(self.loop) is self:
            self._timer.cancel()
            del _pools[self.loop]

    def _fill(self, queue: SheetQueue, may_grow: bool) -> None:
        while queue.waiting:
            if not queue.waiting[0].reply.done():
                try:
                    lease = self._lease_for(queue, may_grow)
                except OSError as error:
                    queue.waiting[0].fail(f"no process could be started for it: {error.strerror}")
                    continue
                if lease is None:
                    return
                lease.add(queue.waiting[0])
            queue.waiting.popleft()

    def _lease_for(self, queue: SheetQueue, may_grow: bool) -> Lease | None:
        now = time.monotonic()
        # A slow start would pass for a slow job, which ends a worker that has more jobs waiting.
        usable = [each for each in queue.leases if each.is_ready and not each.is_slow and now - each.since < SLOW]
        best = min(usable, key=lambda lease: len(lease.jobs), default=None)
        if best is not None and not best.jobs:
            return best
        if len(queue.leases) < WORKERS_PER_SHEET and len(self._leases()) < MAX_WORKERS:
            return Lease(self, queue) if may_grow else None
        has_room = best is not None and len(best.jobs) < MAX_AHEAD and len(best.jobs[-1].raw) <= LARGE
        return best if has_room else None
