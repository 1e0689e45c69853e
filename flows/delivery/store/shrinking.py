"""Gives the room of deleted rows back to the file system. By itself SQLite would only reuse it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import OperationalError, connection

from flows.delivery.store.disk import MIB, Disk, database_file, pragma, reusable_bytes

log = logging.getLogger(__name__)
_INCREMENTAL = 2
_STEP_PAGES = 256
# Rewriting so much holds deliveries up for a few seconds, and its copy fits in memory.
_SMALL = 256 * MIB


def give_back(stop: Callable[[], bool]) -> None:
    """Where the disk has room, a quarter of the file may stay free, since new rows will soon want it."""
    if (database := database_file()) is None or connection.in_atomic_block:
        return
    reusable = reusable_bytes()
    if is_low := Disk(database).is_low:
        empty_log()
    if reusable < (MIB if is_low else max(MIB, _used_bytes() // 3)):
        return
    if pragma("auto_vacuum") != _INCREMENTAL:
        if _used_bytes() <= _SMALL:
            make_shrinkable()
        return
    for _ in range(0, pragma("freelist_count"), _STEP_PAGES):
        if stop():
            break
        began = time.monotonic()
        _run(f"PRAGMA incremental_vacuum({_STEP_PAGES})")
        if is_low:
            empty_log()
        time.sleep(time.monotonic() - began)
    empty_log()


def make_shrinkable() -> None:
    """A file can shrink step by step only once it has been rewritten for that, which takes room for a copy."""
    if (database := database_file()) is None or pragma("auto_vacuum") == _INCREMENTAL:
        return
    used, disk = _used_bytes(), Disk(database)
    if disk.free < used * (1.1 if used <= _SMALL else 2.2) + disk.reserve // 2:
        return
    if used > _SMALL:
        log.warning("The database's %d MiB are rewritten, once, so that its file can shrink.", used // MIB)
    try:
        with _setting("temp_store", "MEMORY" if used <= _SMALL else "FILE"):
            _run("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    except OperationalError as error:
        log.warning("The database could not be rewritten, so its file will not shrink yet: %s", error)
    empty_log()


def empty_log() -> None:
    """Writers wait while this does, so it soon gives up on a long reader, such as a backup."""
    with _setting("busy_timeout", 100):
        _run("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def sparingly() -> Iterator[None]:
    """Around a deletion. Some builds of SQLite overwrite each page that it frees, and so copy all to the log."""
    if (database := database_file()) is None or not Disk(database).is_low or connection.in_atomic_block:
        yield
        return
    empty_log()
    with _setting("secure_delete", "FAST"):
        yield


def is_out_of_room(error: OperationalError) -> bool:
    return getattr(error.__cause__, "sqlite_errorname", "") == "SQLITE_FULL"


def _used_bytes() -> int:
    return pragma("page_count") * pragma("page_size") - reusable_bytes()


@contextmanager
def _setting(name: str, value: object) -> Iterator[None]:
    before = pragma(name)
    _run(f"PRAGMA {name} = {value}")
    try:
        yield
    finally:
        _run(f"PRAGMA {name} = {before}")


def _run(script: str) -> None:
    """`execute` would take only the first step of `incremental_vacuum`."""
    with connection.wrap_database_errors:
        connection.connection.executescript(script)
