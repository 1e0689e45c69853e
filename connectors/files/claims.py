"""Files on their way: a folder processing/FLOW.ID, whose id and a file's name give that file its identity.

Nothing here is a lock. Two watchers that work on one claim offer the same messages in the same order, and the door
takes each once. They keep out of each other's way only to save work, and to keep the files in order.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from hashlib import blake2b
from os import fsencode
from posixpath import splitext
from secrets import token_hex

from connectors.files.folder import Entry, Folder
from connectors.files.inbox import Inbox, Ready, oldest_first

PROCESSING, DONE, FAILED = "processing", "done", "failed"
NOTE_ENDING = ".error.txt"
# The time that a claim's folder is given when its watcher leaves it. Every file system can store this one.
RELEASED = 1_000_000_000
_PROGRESS = ".progress"
_LONGEST_NAME = 255


def claims_of(flow: str, directory: Folder) -> list[Entry]:
    """Oldest first."""
    try:
        with closing(directory.folder(PROCESSING)) as processing:
            return sorted(
                each for each in processing.entries(lambda name: name.startswith(f"{flow}.")) if each.kind == "folder"
            )
    except FileNotFoundError:
        return []


def fresh_name(flow: str) -> str:
    return f"{flow}.{time.time_ns() // 1000:014x}{token_hex(9)}"


class Claim(ExitStack):
    """Its methods block. A file that has gone was finished by another watcher."""

    def __init__(self, directory: Folder, name: str, create: bool) -> None:
        super().__init__()
        self.name = name
        self._directory = directory
        self.folder = self.enter_context(closing(directory.folder(f"{PROCESSING}/{name}", create)))

    def take(self, ready: list[Ready]) -> PermissionError | None:
        """Gives the error of a file that may not be moved, which must not hold up the others."""
        denied = None
        # Markers go first: one that a crash left behind would vouch for tomorrow's half-written file.
        for marker in {marker for _, markers in ready for marker in markers}:
            with suppress(FileNotFoundError, FileExistsError):
                self._directory.move(marker, self.folder, marker)
        for entry, _ in ready:
            try:
                with suppress(FileNotFoundError, FileExistsError):
                    if self._directory.entry(entry.name) == entry:
                        self._directory.move(entry.name, self.folder, entry.name)
            except PermissionError as error:
                denied = denied or error
        return denied

    def begin(self, inbox: Inbox) -> list[Entry]:
        """The files to read, once no loss of power can put them back."""
        if markers := [entry.name for entry in self.folder.entries(inbox.is_marker)]:
            self.take([Ready(entry, []) for entry, _ in inbox.marked(self._directory, markers)])
            for marker in markers:
                self.done(marker)
        self.folder.sync()
        self._directory.sync()
        return sorted(self.folder.entries(lambda name: not name.startswith(".")), key=oldest_first)

    def id_of(self, name: str) -> str:
        return blake2b(fsencode(f"{self.name}/{name}"), digest_size=16).hexdigest()

    def progress(self) -> tuple[str, int]:
        """A file's id, and the row up to which it has been taken in."""
        try:
            with self.folder.open(_PROGRESS) as file:
                file_id, row = file.read(100).split()
            return file_id.decode(), int(row)
        except (FileNotFoundError, ValueError):
            return "", 0

    def note_progress(self, file_id: str, row: int) -> None:
        self.folder.write(_PROGRESS, f"{file_id} {row}".encode(), overwrite=True)

    def done(self, name: str) -> None:
        for new_name in self._names_for(name):
            with suppress(FileExistsError):
                with suppress(FileNotFoundError):
                    self.folder.move(name, self._done, new_name)
                return

    def fail(self, name: str, note: str) -> None:
        for new_name in self._names_for(name):
            if not self.folder.entry(name):
                return
            if not self._failed.entry(new_name):
                with suppress(FileExistsError, FileNotFoundError):
                    self._failed.write(new_name + NOTE_ENDING, note.encode(errors="replace"))
                    self.folder.move(name, self._failed, new_name)

    def remove(self) -> None:
        """Remove the folder, which by now holds only what watchers wrote."""
        for entry in self.folder.entries(lambda name: name.startswith(".")):
            with suppress(FileNotFoundError):
                self.folder.remove(entry.name)
        with suppress(FileNotFoundError), closing(self._directory.folder(PROCESSING)) as processing:
            processing.remove_folder(self.name)

    @cached_property
    def _done(self) -> Folder:
        return self.enter_context(closing(self._directory.folder(DONE, create=True)))

    @cached_property
    def _failed(self) -> Folder:
        return self.enter_context(closing(self._directory.folder(FAILED, create=True)))

    def _names_for(self, name: str) -> Iterator[str]:
        """Its own name, then the same with a time and a few random digits. Each leaves room for a note's ending."""
        if len(fsencode(name + NOTE_ENDING)) <= _LONGEST_NAME:
            yield name
        stem, ending = splitext(name)
        for _ in range(5):
            mark = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{token_hex(3)}"
            yield f"{fsencode(stem)[:170].decode(errors='ignore')}.{mark}{ending[:10]}"
