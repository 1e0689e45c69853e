"""Follows the journal as it grows.

A row lands when its delivery ends, but sorts by when it began, so finding a slow one means looking far back.
Each band of durations therefore has a watch of its own, and the far looks are rare.
"""

from dataclasses import dataclass, field, replace

from django.db.models import F

from flows.journal.search import Search
from flows.models.journal import Delivery

# Shortest duration, longest duration and the pause between looks, in seconds.
BANDS = ((0, 5, 0), (5, 60, 1), (60, 900, 15), (900, 4 * 3600, 120))
COMMIT_DELAY = 5


@dataclass
class _Watch:
    shortest: float
    longest: float
    pause: float
    looked: float
    seen: set[str] = field(default_factory=set)

    def look(self, search: Search, now: float) -> list[Delivery]:
        ended = self.looked - COMMIT_DELAY
        window = replace(search, since=max(search.since or 0, ended - self.longest))
        band = {"duration__gte": self.shortest, "duration__lt": self.longest, "started__gte": ended - F("duration")}
        queries = [query.filter(**band) for query in window.queries()]
        ids = {each for query in queries for each in query.values_list("id", flat=True)}
        new = Delivery.objects.defer("detail").in_bulk(ids - self.seen)
        self.looked, self.seen = now, ids
        return list(new.values())


class Follower:
    def __init__(self, search: Search, now: float) -> None:
        self.search = search
        self.began = now
        self.watches = [_Watch(*band, looked=now) for band in BANDS]

    def new_rows(self, now: float) -> list[Delivery]:
        """The rows that were not given before, of deliveries that ended after following began."""
        due = [watch for watch in self.watches if now - watch.looked >= watch.pause]
        rows = [row for watch in due for row in watch.look(self.search, now) if _ended(row) >= self.began]
        return sorted(rows, key=_ended)


def _ended(row: Delivery) -> float:
    return row.started + row.duration
