"""Finding the cells of masked columns, also in a table that could not be read."""

import re
from collections.abc import Iterator
from itertools import islice

from flows.message import csv, tables
from flows.message.masking.named import Found, Masks
from flows.message.tables import CsvOptions

Cells = list[re.Match[bytes]]

_HEAD_SIZE = 256 * 1024
_NAMED_SEPARATOR = re.compile(rb'(?:\xef\xbb\xbf)?"?sep=(.)', re.IGNORECASE)


def masked_cells(data: bytes, masks: Masks, options: CsvOptions, labelled: bool) -> Iterator[Found]:
    """Text that is not `labelled` as CSV counts as a table if a row as wide as the header follows it."""
    separators = [each.encode() for each in dict.fromkeys([*csv.SEPARATORS, options.separator or ","])]
    if named := _NAMED_SEPARATOR.match(data):
        separators = [named[1]]
    head = data[:_HEAD_SIZE]
    headers = [
        (header, separator)
        for separator in separators
        if (separator in head or separator == b",") and (header := _header(head, separator, masks, options, labelled))
    ]
    widest = max((len(header) for header, _ in headers), default=0)
    for header, separator in headers:
        if len(header) == widest:
            yield from _below(data, header, separator, masks)


def _below(data: bytes, header: Cells, separator: bytes, masks: Masks) -> Iterator[Found]:
    masked = [index for index, cell in enumerate(header) if masks(_text(cell))]
    for cells in _rows(data, separator, header[-1].end()):
        for index in masked:
            if index < len(cells):
                cell = cells[index]
                yield Found(*cell.span(1 if cell[1] and not cell[2] else 0), [_text(cell)])
        if len(cells) != len(header):  # nobody can tell which cell is which
            yield Found(cells[0].start(), cells[-1].end())


def _header(head: bytes, separator: bytes, masks: Masks, options: CsvOptions, labelled: bool) -> Cells | None:
    rows = list(islice(_rows(head, separator, 0), tables.HEAD_ROWS + 1))
    spellings = options.spellings()
    widest = 0
    for index, cells in enumerate(rows):
        names = [name for name in map(_text, cells) if name.strip()]
        known = spellings and tables.matches([name.decode(errors="replace") for name in names], spellings)
        # Only titles, which are narrower, stand above a header. Lower down, "token" is just a word in a cell.
        could_be_header = len(names) > widest or known
        widest = max(widest, len(names))
        is_table = labelled or (len(cells) > 1 and [len(cells)] == [len(row) for row in rows[index + 1 : index + 2]])
        if could_be_header and is_table and any(map(masks, names)):
            return cells
    return None


def _rows(data: bytes, separator: bytes, start: int) -> Iterator[Cells]:
    between = re.escape(separator)
    cell = re.compile(rb'(?:\xef\xbb\xbf)?(?: *+"((?:[^"]++|"")*+)"?)?((?:(?!%s)[^\r\n])*+)' % between)
    cells: Cells = []
    while start <= len(data) and (found := cell.match(data, start)):
        cells.append(found)
        start = found.end()
        if data.startswith(separator, start):
            start += len(separator)
            continue
        if any(each[0].strip() for each in cells):
            yield cells
        cells, start = [], start + 1


def _text(cell: re.Match[bytes]) -> bytes:
    return (cell[1] or b"").replace(b'""', b'"') + cell[2]
