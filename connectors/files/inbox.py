"""Which files of a directory are ready to be taken."""

import re
from fnmatch import translate
from posixpath import splitext
from typing import NamedTuple

from connectors.files.folder import Entry, Folder
from flows.language.program import Files

# Hidden files, a spreadsheet's locks, and the names under which programs upload and download.
_LEFT_ALONE = re.compile(r"\.|~\$|.*\.(?:tmp|part|partial|filepart|crdownload)\Z", re.IGNORECASE | re.DOTALL).match


class Ready(NamedTuple):
    entry: Entry
    markers: list[str]


def oldest_first(entry: Entry) -> tuple[int, str]:
    return entry.modified, entry.name


class Inbox:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._fits = re.compile("|".join(map(translate, files.patterns)), re.IGNORECASE).match
        self._seen: dict[Entry, float] = {}

    @property
    def settling(self) -> bool:
        return bool(self._seen)

    def is_marker(self, name: str) -> bool:
        return self._files.marker is not None and name.lower().endswith(self._files.marker.lower())

    def ready(self, folder: Folder, now: float) -> list[Ready]:
        """A file's own time may have been copied with it, so only what is seen from here counts as settling."""
        if self._files.marker:
            return self.marked(folder, [entry.name for entry in folder.entries(self.is_marker)])
        entries = self.candidates(folder)
        self._seen = {entry: self._seen.get(entry, now) for entry in entries}
        return [Ready(entry, []) for entry in entries if now - self._seen[entry] >= self._time_to_settle(entry)]

    def marked(self, folder: Folder, markers: list[str]) -> list[Ready]:
        if not markers:
            return []
        by_stem = {name[: -len(self._files.marker or "")]: name for name in markers}
        return [
            Ready(entry, found)
            for entry in self.candidates(folder)
            if (found := [by_stem[stem] for stem in {entry.name, splitext(entry.name)[0]} if stem in by_stem])
        ]

    def _time_to_settle(self, entry: Entry) -> float:
        # An empty file has most likely been opened by a writer that has yet to begin.
        return self._files.settle * (1 if entry.size else 10)

    def candidates(self, folder: Folder) -> list[Entry]:
        entries = folder.entries(lambda name: self._fits(name) and not _LEFT_ALONE(name) and not self.is_marker(name))
        return sorted((entry for entry in entries if entry.kind != "folder"), key=oldest_first)
