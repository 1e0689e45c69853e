"""Commits a batch of work, and tells an outage from a write that the database refused."""

import logging
from collections.abc import Callable, Sequence
from itertools import zip_longest
from time import monotonic
from typing import Any, TypeVar

from django.db import DatabaseError, InterfaceError, OperationalError, connection

from flows.delivery.store.hangs import cut_if_hung
from flows.delivery.store.session import Session, writing

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")
# Does the same work for many items in one transaction, and gives a result for each, or None if there are none.
Handler = Callable[[Session, list[Item]], Sequence[Result] | None]
Groups = list[tuple[Handler[Any, Any], list[Any]]]
Results = list[Sequence[Any] | None]
# PostgreSQL's codes. A server is read-only after a failover; it cuts off a transaction that has stood still.
_DEADLOCK, _READ_ONLY, _CUT_OFF = "40P01", "25006", "25P03"


class StoreError(Exception):
    """It is not known to be on disk."""


class StoreDown(StoreError):
    """The database cannot be reached, or cannot write. If only the commit failed, `unconfirmed` is the result."""

    def __init__(self, reason: str, unconfirmed: Any = None) -> None:
        super().__init__(reason)
        self.unconfirmed = unconfirmed


class LeaseLost(Exception):
    """Another holder has claimed the message or the correlation since."""


class KeyBusy(Exception):
    """A delivery that has yet to end holds a key, and its outcome decides what this write must do. Try again."""


def commit(groups: Groups, serial: bool) -> Results:
    results: Results = []
    try:
        transact(groups, serial, results)
    except Exception as error:
        if is_outage(error):
            return unconfirmed(groups, results, error)
        if sum(len(items) for _, items in groups) > 1:
            # One bad row must not fail its neighbours.
            return [[_alone(handler, item, serial) for item in items] for handler, items in groups]
        if isinstance(error, LeaseLost | KeyBusy):
            return [[error]]
        log.exception("A write was refused by the database.")
        return [[StoreError(type(error).__name__)]]
    return results


def unconfirmed(groups: Groups, results: Results, error: Exception) -> Results:
    return [
        [StoreDown(str(error), result) for result in made or [None] * len(items)]
        for (_, items), made in zip_longest(groups, results)
    ]


def _alone(handler: Handler[Any, Any], item: Any, serial: bool) -> Any:
    [results] = commit([(handler, [item])], serial)
    return results[0] if results else None


def transact(groups: Groups, serial: bool, results: Results, last: Callable[[Session], None] | None = None) -> None:
    """Fills `results` before the commit, which may yet fail."""
    tries, since = 0, monotonic()
    while True:
        tries += 1
        began = False
        try:
            if connection.vendor == "sqlite":
                # SQLite would wait ever longer between its tries for the lock, and let a neighbour keep it.
                connection.ensure_connection()
                connection.connection.execute("PRAGMA busy_timeout = 1")
            with cut_if_hung(), writing(serial) as session:
                began = True
                results[:] = [handler(session, items) for handler, items in groups]
                if last is not None:
                    last(session)
            return
        except (DatabaseError, InterfaceError) as error:
            if _sqlstate(error) == _DEADLOCK and tries < 5:
                continue
            if not began and is_locked(error) and monotonic() < since + connection.settings_dict["OPTIONS"]["timeout"]:
                continue
            if not is_outage(error):
                raise
            connection.close()
            # A connection that a restarted server has dropped fails before anything is written.
            if began or tries > 1 or connection.vendor != "postgresql":
                raise


def _sqlstate(error: Exception) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def is_locked(error: Exception) -> bool:
    return str(getattr(error.__cause__, "sqlite_errorname", "")).startswith("SQLITE_BUSY")


def is_outage(error: Exception) -> bool:
    state = _sqlstate(error)
    if isinstance(error, OperationalError | InterfaceError):
        return state != _DEADLOCK
    return state in (_READ_ONLY, _CUT_OFF)
