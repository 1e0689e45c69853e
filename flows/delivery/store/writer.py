"""The one writer of a process. It commits whatever has gathered while the last commit was under way."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import Any

from django.db import DatabaseError, InterfaceError, OperationalError, connection

from flows.delivery.store.handover import Prepared, take_over
from flows.delivery.store.hangs import cut_if_hung
from flows.delivery.store.session import Session
from flows.delivery.store.transaction import (
    Handler,
    Item,
    KeyBusy,
    LeaseLost,
    Result,
    Results,
    StoreDown,
    StoreError,
    commit,
)
from flows.delivery.store.writer_process import WriterProcess
from flows.models import Effect

log = logging.getLogger(__name__)
_Batch = dict[Handler[Any, Any], tuple[list[Any], list[asyncio.Future[Any]]]]
# A batch of so many shows a load that is worth a process for the writer.
_BUSY_BATCH = 8
# The least time from the start of one such process to that of the next.
_RESTART_SECONDS = 5
_SLOW_SECONDS = 5


class Store:
    def __init__(self) -> None:
        self.down = False
        self.owed: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._writer = ThreadPoolExecutor(1, "writer")
        self._readers = ThreadPoolExecutor(3, "reader")
        self._batch: _Batch = {}
        self._serial = False
        self._busy = False
        self._process: WriterProcess | None = None
        self._under_load = asyncio.Event()
        self._began: float | None = None
        self._reported: float | None = None

    @property
    def stalled(self) -> bool:
        """Nothing has failed, but whoever waits for a commit is left waiting."""
        return self._is_slow() or (self._process is not None and self._process.silent)

    def submit(self, handler: Handler[Item, Result], item: Item, serial: bool = False) -> asyncio.Future[Result]:
        """Done once the item is on disk. It may fail with StoreError or LeaseLost.

        The handler may run in another process, so it, its item and its result must be fit for pickle.
        """
        done: asyncio.Future[Result] = self._loop.create_future()
        group = self._batch.get(handler)
        if group is None:
            self._batch[handler] = ([item], [done])
        else:
            group[0].append(item)
            group[1].append(done)
        if serial:
            self._serial = True
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._start)
        return done

    def write(self, work: Callable[[Session], Result], serial: bool = False) -> asyncio.Future[Result]:
        """For work that is too rare to be worth batching. It must be safe to run again after a rollback."""
        return self.submit(_each, work, serial)

    def owe(self, handler: Handler[Item, Any], item: Item, serial: bool = False) -> None:
        """Commit this as soon as the database is back. No new work is taken until then."""

        async def insist() -> None:
            while True:
                await asyncio.sleep(0.25)
                try:
                    await self.submit(handler, item, serial)
                except (StoreDown, KeyBusy):
                    continue
                except (StoreError, LeaseLost):
                    pass
                return

        task = self._loop.create_task(insist())
        self.owed.add(task)
        task.add_done_callback(self.owed.discard)

    async def read(self, work: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return await self._loop.run_in_executor(self._readers, _read, work, arguments)
        except (DatabaseError, InterfaceError) as error:
            raise self._went_down(StoreDown(str(error))) from error

    async def probe(self) -> None:
        """Leave the state of being down, if a write of some size succeeds."""
        await self.write(lambda _: Effect.objects.create(message="", entries=bytes(65536)).delete())
        if self.down and not self.owed:
            self.down = False
            log.warning("The database takes writes again.")

    async def watch(self) -> None:
        """Say so, once, when a commit takes long."""
        if self._is_slow() and self._reported != self._began:
            self._reported = self._began
            log.warning("A commit has waited %g s for the database, which is locked or slow.", _SLOW_SECONDS)

    async def share_the_load(self) -> None:
        """Once batches grow, have a process commit them. Runs until it is cancelled."""
        while True:
            await self._under_load.wait()
            self._process, started = WriterProcess(), monotonic()
            try:
                await self._process.run()
                log.warning("The writer's process has ended; this process commits by itself until there is another.")
            except OSError as error:
                log.warning("The writer's process cannot be started: %s", error)
            await asyncio.sleep(started + _RESTART_SECONDS - monotonic())

    def _is_slow(self) -> bool:
        return self._began is not None and monotonic() > self._began + _SLOW_SECONDS

    def _start(self) -> None:
        batch, self._batch = self._batch, {}
        serial, self._serial = self._serial, False
        groups = [(handler, items) for handler, (items, _) in batch.items()]
        self._began, process = monotonic(), self._process
        if process is None:
            if sum(len(items) for _, items in groups) >= _BUSY_BATCH:
                self._under_load.set()
        elif _each not in batch:
            again = partial(take_over, groups, serial, process.name)
            if process.offer(groups, serial, partial(self._back, batch, again)):
                return
        self._in_thread(batch, partial(commit, groups, serial))

    def _back(self, batch: _Batch, again: Callable[..., Results], prepared: Prepared | None, stands: bool) -> None:
        if stands and prepared is not None:
            self._finish(batch, prepared.results)
        else:
            self._in_thread(batch, partial(again, prepared))

    def _in_thread(self, batch: _Batch, work: Callable[[], Results]) -> None:
        self._writer.submit(lambda: self._loop.call_soon_threadsafe(self._finish, batch, work()))

    def _finish(self, batch: _Batch, results: Results) -> None:
        for (_, futures), group in zip(batch.values(), results, strict=True):
            for future, result in zip(futures, group or [None] * len(futures), strict=True):
                if future.cancelled():
                    continue
                if result is not None and isinstance(result, Exception):
                    future.set_exception(self._went_down(result) if isinstance(result, StoreDown) else result)
                else:
                    future.set_result(result)
        self._busy, self._began = bool(self._batch), None
        if self._busy:
            # After the tasks that were just woken, so that what they write next joins this batch.
            self._loop.call_soon(self._start)

    def _went_down(self, error: StoreDown) -> StoreDown:
        if not self.down:
            log.error("The database is unavailable; messages are refused until it is back: %s", error)
        self.down = True
        return error


def _each(session: Session, works: list[Callable[[Session], Any]]) -> list[Any]:
    return [work(session) for work in works]


def _read(work: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    may_be_stale = connection.connection is not None
    try:
        with cut_if_hung(), connection.wrap_database_errors:
            return work(*arguments)
    except (OperationalError, InterfaceError):
        connection.close()
        if not may_be_stale:
            raise
    return _read(work, arguments)
