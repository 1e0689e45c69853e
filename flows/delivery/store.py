"""The one writer of a process. It commits whatever has gathered while the last commit was under way."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import DatabaseError, InterfaceError, OperationalError, connection

from flows.delivery.sql import Session, writing
from flows.models import Effect

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")
# Does the same work for many items in one transaction, and gives a result for each, or None if there are none.
Handler = Callable[[Session, list[Item]], Sequence[Result] | None]
_Batch = dict[Handler[Any, Any], tuple[list[Any], list[asyncio.Future[Any]]]]
# PostgreSQL's codes. A server is read-only after a failover; it cuts off a transaction that has stood still.
_DEADLOCK, _READ_ONLY, _CUT_OFF = "40P01", "25006", "25P03"


class StoreError(Exception):
    """It is not known to be on disk."""


class StoreDown(StoreError):
    """The database cannot be reached, or cannot write."""


class LeaseLost(Exception):
    """Another holder has claimed the message or the correlation since."""


class KeyBusy(Exception):
    """A delivery that has yet to end holds a key, and its outcome decides what this write must do. Try again."""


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

    def submit(self, handler: Handler[Item, Result], item: Item, serial: bool = False) -> asyncio.Future[Result]:
        """Done once the item is on disk. It may fail with StoreError or LeaseLost."""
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
            raise self._went_down(error) from error

    async def probe(self) -> None:
        """Leave the state of being down, if a write of some size succeeds."""
        await self.write(lambda _: Effect.objects.create(message="", entries=bytes(65536)).delete())
        if self.down and not self.owed:
            self.down = False
            log.warning("The database takes writes again.")

    def _start(self) -> None:
        batch, self._batch = self._batch, {}
        serial, self._serial = self._serial, False
        self._writer.submit(self._commit, batch, serial)

    def _commit(self, batch: _Batch, serial: bool) -> None:
        groups = [(handler, items) for handler, (items, _) in batch.items()]
        try:
            results = _transact(groups, serial)
        except Exception as error:
            if _is_outage(error) or sum(len(items) for _, items in groups) == 1:
                results = [[error] * len(items) for _, items in groups]
            else:
                # One bad row must not fail its neighbours.
                results = [[_alone(handler, item, serial) for item in items] for handler, items in groups]
        self._loop.call_soon_threadsafe(self._finish, batch, results)

    def _finish(self, batch: _Batch, results: list[Sequence[Any] | None]) -> None:
        for (_, futures), group in zip(batch.values(), results, strict=True):
            for future, result in zip(futures, group or [None] * len(futures), strict=True):
                if future.cancelled():
                    continue
                if result is not None and isinstance(result, Exception):
                    future.set_exception(self._translated(result))
                else:
                    future.set_result(result)
        self._busy = bool(self._batch)
        if self._busy:
            # After the tasks that were just woken, so that what they write next joins this batch.
            self._loop.call_soon(self._start)

    def _translated(self, error: Exception) -> Exception:
        if isinstance(error, LeaseLost | KeyBusy):
            return error
        if _is_outage(error):
            return self._went_down(error)
        log.error("A write was refused by the database.", exc_info=error)
        return StoreError(type(error).__name__)

    def _went_down(self, error: Exception) -> StoreDown:
        if not self.down:
            log.error("The database is unavailable; messages are refused until it is back: %s", error)
        self.down = True
        return StoreDown(str(error))


def _each(session: Session, works: list[Callable[[Session], Any]]) -> list[Any]:
    return [work(session) for work in works]


def _transact(groups: list[tuple[Handler[Any, Any], list[Any]]], serial: bool) -> list[Sequence[Any] | None]:
    tries = 0
    while True:
        tries += 1
        began = False
        try:
            with writing(serial) as session:
                began = True
                return [handler(session, items) for handler, items in groups]
        except (DatabaseError, InterfaceError) as error:
            if _sqlstate(error) == _DEADLOCK and tries < 5:
                continue
            if not _is_outage(error):
                raise
            connection.close()
            # A connection that a restarted server has dropped fails before anything is written.
            if began or tries > 1 or connection.vendor != "postgresql":
                raise


def _alone(handler: Handler[Any, Any], item: Any, serial: bool) -> Any:
    try:
        [results] = _transact([(handler, [item])], serial)
    except Exception as error:
        return error
    return results[0] if results else None


def _read(work: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    may_be_stale = connection.connection is not None
    try:
        with connection.wrap_database_errors:
            return work(*arguments)
    except (OperationalError, InterfaceError):
        connection.close()
        if not may_be_stale:
            raise
    return _read(work, arguments)


def _sqlstate(error: Exception) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def _is_outage(error: Exception) -> bool:
    state = _sqlstate(error)
    if isinstance(error, OperationalError | InterfaceError):
        return state != _DEADLOCK
    return state in (_READ_ONLY, _CUT_OFF)
