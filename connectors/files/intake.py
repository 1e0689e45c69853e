"""Reads the files of a claim, a piece at a time, and puts each away when all of its messages are on disk."""

from collections.abc import Generator, Iterator
from os import fsencode
from typing import NamedTuple

from connectors.files import reading
from connectors.files.claims import Claim
from connectors.files.folder import Entry
from connectors.files.offers import OFFER_BYTES, OFFER_ITEMS, Item, Watch
from flows.message.body import JSON
from flows.message.errors import MessageError

_ROWS_BETWEEN_PAUSES = 2000
_MOST_REFUSALS_NOTED = 100
_STILL_WRITTEN = "it changed while it was being read; give `files` a longer `settle`, or a `marker`"


class _End(NamedTuple):
    name: str
    problem: str | None


class Intake:
    """Its methods block. `failures` counts the files that went to failed/. `before` is the last claim's name."""

    def __init__(self, claim: Claim, entries: list[Entry], watch: Watch, before: str = "") -> None:
        self.finished = False
        self.failures = 0
        self._claim = claim
        self._claims = claim.name, before
        self._watch = watch
        self._progress = claim.progress()
        self._events = self._read(entries)
        self._items: list[Item] = []
        self._ends: list[_End] = []
        self._refusals: dict[str, list[str]] = {}

    def next_offer(self) -> list[Item]:
        """It may be empty before the end, so that a long check never holds up a shutdown."""
        self._items, self._ends, size = [], [], 0
        for event in self._events:
            if isinstance(event, _End):
                self._ends.append(event)
                continue
            if event is None:
                break
            self._items.append(event)
            size += len(event.body)
            if len(self._items) >= OFFER_ITEMS or size >= OFFER_BYTES:
                break
        else:
            self.finished = True
        return self._items

    def refused(self, item: Item, reason: str) -> None:
        reasons = self._refusals.setdefault(item.id, [])
        if len(reasons) < _MOST_REFUSALS_NOTED:
            reasons.append(reason if item.row is None else f"Row {item.row}: {reason}")

    def put_away(self) -> None:
        """Call this once the door has answered for every item of the last offer."""
        claim = self._claim
        for name, problem in self._ends:
            reasons = self._refusals.pop(claim.id_of(name), []) if self._refusals else []
            if problem or reasons:
                lines = [problem or "The door refused this. Any other rows were queued.", *reasons]
                claim.fail(name, "\n".join([f"{name}, for the flow {self._watch.flow}:", *lines, ""]))
                self.failures += 1
            else:
                claim.done(name)
        # A refused row is known only here, so a watcher that takes over must come across it again.
        if self._items and (last := self._items[-1]).row and not self.finished and not self._refusals:
            claim.note_progress(last.id, last.row)

    def close(self) -> None:
        self._events.close()

    def _read(self, entries: list[Entry]) -> Generator[Item | _End | None, None, None]:
        for entry in entries:
            file_id = self._claim.id_of(entry.name)
            last_row = self._progress[1] if self._progress[0] == file_id else 0
            problem = None
            try:
                for item in self._items_of(entry, file_id, last_row):
                    last_row = (item and item.row) or last_row
                    yield item
            except FileNotFoundError:
                continue
            except PermissionError:
                problem = "Farend has no permission to read it"
            except MessageError as error:
                problem = str(error)
            if problem:
                taken = f"Its rows up to {last_row} had been queued." if last_row else "Nothing of it was queued."
                problem = f"It was refused: {problem}.\n{taken}"
            yield _End(entry.name, problem)

    def _items_of(self, entry: Entry, file_id: str, after: int) -> Iterator[Item | None]:
        watch, folder = self._watch, self._claim.folder
        name = fsencode(entry.name).decode(errors="replace")
        if entry.kind != "file":
            raise MessageError("it is a link or another special file, and those are never opened")
        if not entry.size and not watch.files.marker:
            raise MessageError("it is empty, and only a `marker` could tell that its writer has finished")
        if entry.size > watch.max_size:
            raise MessageError(f"it has {entry.size} bytes, more than the flow's max_size of {watch.max_size}")
        if not watch.files.by_row:
            with folder.open(entry.name) as file:
                raw = file.read(entry.size + 1)
            if len(raw) != entry.size:
                raise MessageError(_STILL_WRITTEN)
            yield Item(file_id, name, None, reading.type_of(name), reading.whole(raw, name, watch), *self._claims)
            return
        # No row goes before all have been read.
        with folder.open(entry.name) as file:
            for count, _ in enumerate(reading.rows(file, name, watch), 1):
                if count % _ROWS_BETWEEN_PAUSES == 0:
                    yield None
        self._require_unchanged(entry)
        with folder.open(entry.name) as file:
            for number, body in reading.rows(file, name, watch):
                if number > after:
                    yield Item(file_id, name, number, JSON, body, *self._claims)
        self._require_unchanged(entry)

    def _require_unchanged(self, entry: Entry) -> None:
        if self._claim.folder.entry(entry.name) not in (entry, None):
            raise MessageError(_STILL_WRITTEN)
