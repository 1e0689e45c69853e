"""The rows of a search as CSV, a page at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flows.journal.description import Description, summarize
from flows.journal.search import Search
from flows.message.formats import csv

COLUMNS = (
    *("id", "started", "tenant", "flow", "version", "door", "outcome", "status", "ms"),
    *("swallowed", "dedup_key", "correlation_key", "message", "parent"),
)
PAGE = 1000
# A spreadsheet that splits at semicolons takes no notice of our quotes, so a cell can begin inside a text.
_INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[ "]*[=+\-@])')


def csv_of(search: Search) -> Iterator[str]:
    return csv_pages(_pages(search), COLUMNS)


def csv_pages(pages: Iterable[list[Description]], columns: Sequence[str]) -> Iterator[str]:
    """No cell runs as a formula."""
    # Without the mark, Excel does not read the file as UTF-8.
    header = csv.write([], columns)
    yield "\N{BYTE ORDER MARK}" + header
    for rows in pages:
        yield csv.write([_defused(row) for row in rows], columns).removeprefix(header)


def _pages(search: Search) -> Iterator[list[Description]]:
    while rows := search.newest(PAGE):
        yield [cells | {"ms": str(cells["ms"])} for cells in map(summarize, rows)]
        search = replace(search, before=rows[-1].id)


def _defused(row: Description) -> Description:
    return {name: _INNER_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for name, cell in row.items()}
