"""The rows of a search as CSV, a page at a time."""

import re
from collections.abc import Iterator
from dataclasses import replace

from flows.journal.description import Description, summarize
from flows.journal.search import Search
from flows.message.formats import csv
from flows.models import Delivery

COLUMNS = (
    *("id", "started", "tenant", "flow", "version", "door", "outcome", "status", "ms"),
    *("swallowed", "dedup_key", "correlation_key", "message", "parent"),
)
PAGE = 1000
# A spreadsheet that splits at semicolons takes no notice of our quotes, so a cell can begin inside a key.
_INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[ "]*[=+\-@])')


def csv_of(search: Search) -> Iterator[str]:
    # Without the mark, Excel does not read the file as UTF-8.
    header = csv.write([], COLUMNS)
    yield "\N{BYTE ORDER MARK}" + header
    while rows := search.newest(PAGE):
        yield csv.write([_cells(row) for row in rows], COLUMNS).removeprefix(header)
        search = replace(search, before=rows[-1].id)


def _cells(row: Delivery) -> Description:
    cells = summarize(row)
    for name in ("dedup_key", "correlation_key"):
        cells[name] = cells[name] and _INNER_FORMULA.sub("'", cells[name])
    return cells | {"ms": str(cells["ms"])}
