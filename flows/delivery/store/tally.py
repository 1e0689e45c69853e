"""The durations of the deliveries that this process has committed, until they are rolled up."""

from collections import defaultdict
from collections.abc import Sequence
from threading import Lock

from flows.delivery.store.sql import JournalRow

# By tenant, flow and outcome.
Durations = dict[tuple[str, str, str], list[float]]


class Tally:
    def __init__(self) -> None:
        self._lock = Lock()
        self._durations: Durations = defaultdict(list)

    def add(self, journal_rows: Sequence[JournalRow]) -> None:
        with self._lock:
            durations = self._durations
            for row in journal_rows:
                durations[row.tenant, row.flow, row.outcome].append(row.duration)

    def take(self) -> Durations:
        with self._lock:
            taken, self._durations = self._durations, defaultdict(list)
        return taken

    def put_back(self, taken: Durations) -> None:
        with self._lock:
            for key, durations in taken.items():
                self._durations[key] += durations


TALLY = Tally()
