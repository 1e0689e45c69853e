"""The room that is left on SQLite's disk, and the spare file that makes some when there is none.

Deleting takes room too, so a database that had filled its disk could never be pruned.
"""

import logging
import os
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection

log = logging.getLogger(__name__)
MIB = 2**20
# As much as the bodies that a process holds by default.
_LARGEST_RESERVE = 256 * MIB
# Four times the log that SQLite writes before it reuses that.
_LARGEST_SPARE = 16 * MIB


class Level(IntEnum):
    AMPLE = 0
    LOW = 1
    FULL = 2  # New messages are refused. The queue goes on, since a backlog may be what fills the disk.
    EXHAUSTED = 3  # What is left is for the deliveries under way, and for retention.


def database_file() -> Path | None:
    database = settings.DATABASES["default"]
    return Path(database["NAME"]) if database["ENGINE"].endswith("sqlite3") else None


def pragma(name: str) -> int:
    with connection.cursor() as cursor:
        return int(cursor.execute(f"PRAGMA {name}").fetchone()[0])


def reusable_bytes() -> int:
    """Within the database's file."""
    return pragma("freelist_count") * pragma("page_size")


class Disk:
    """As it is just now. `free` includes the spare file, which goes whenever its room is needed."""

    def __init__(self, database: Path) -> None:
        stats = os.statvfs(database.parent)
        total, self._unused = stats.f_blocks * stats.f_frsize, stats.f_bavail * stats.f_frsize
        self.reserve: int = settings.FAREND_DISK_RESERVE or min(total // 4, _LARGEST_RESERVE)
        self._low = max(2 * self.reserve, total // 20)
        self._spare = database.with_name(f"{database.name}-spare")
        self._spare_size, self._spared = min(self.reserve // 2, _LARGEST_SPARE), 0
        with suppress(FileNotFoundError):
            self._spared = self._spare.stat().st_size
        self.free = self._unused + self._spared

    @property
    def is_low(self) -> bool:
        return self.free < self._low

    def level(self, reusable: int, before: Level) -> Level:
        """Leaving a level takes a quarter more room than entering it, so that it does not flap."""
        if self.free < self._spare_size // 2:
            return Level.EXHAUSTED  # The log cannot use the database's free pages.
        limits = {Level.EXHAUSTED: self.reserve // 2, Level.FULL: self.reserve, Level.LOW: self._low}
        for level, limit in limits.items():
            if self.free + reusable < limit * (1.25 if before >= level else 1):
                return level
        return Level.AMPLE

    def give_up_spare_if_needed(self) -> None:
        if self._spared and self._unused < self._spare_size:
            with suppress(OSError):
                self._spare.unlink()

    def keep_spare(self) -> None:
        if self._spared >= self._spare_size or self._unused < 3 * self._spare_size:
            return
        with suppress(OSError), open(os.open(self._spare, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as spare:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(spare.fileno(), 0, self._spare_size)
            else:
                spare.write(bytes(self._spare_size))


class DiskWatch:
    """`level` is that of the last look."""

    def __init__(self) -> None:
        self.level = Level.AMPLE

    def look(self) -> None:
        if (database := database_file()) is None:
            return
        disk, reusable = Disk(database), 0
        disk.give_up_spare_if_needed()
        disk.keep_spare()
        if disk.is_low:
            with suppress(DatabaseError):
                reusable = reusable_bytes()
        before, self.level = self.level, disk.level(reusable, self.level)
        if self.level >= Level.FULL > before:
            log.error(
                "The database's disk is full (%d MiB left); messages are refused until there is room.",
                disk.free // MIB,
            )
        elif before >= Level.FULL > self.level:
            log.warning("The database's disk has room again, and messages are taken.")
        elif self.level > before == Level.AMPLE:
            log.warning(
                "The database's disk has only %d MiB left, and at %d MiB messages will be refused. "
                "Make room, or shorten the tenants' retention.",
                disk.free // MIB,
                disk.reserve // MIB,
            )


def make_room_to_open() -> None:
    """On a disk without a free byte, SQLite cannot even be opened."""
    if (database := database_file()) is not None:
        with suppress(OSError):
            Disk(database).give_up_spare_if_needed()
