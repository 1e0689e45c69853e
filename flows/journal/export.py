"""The rows of a search as CSV, a page at a time."""

from collections.abc import Iterator
from dataclasses import replace

from flows.journal.description import summarize
from flows.journal.search import Search
from flows.message import csv

COLUMNS = (
    *("id", "started", "tenant", "flow", "version", "door", "outcome", "status", "ms"),
    *("swallowed", "dedup_key", "correlation_key", "message", "parent"),
)
PAGE = 1000


def csv_of(search: Search) -> Iterator[str]:
    # Without the mark, Excel does not read the file as UTF-8.
    header = csv.write([], COLUMNS)
    yield "\N{BYTE ORDER MARK}" + header
    while rows := search.newest(PAGE):
        yield csv.write([summarize(row) for row in rows], COLUMNS).removeprefix(header)
        search = replace(search, before=rows[-1].id)
