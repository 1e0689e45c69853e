"""CSV: read as people save it, written so that it is safe to open, and masked by column."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from flows.message import charsets, tables
from flows.message.errors import MessageError
from flows.message.formats.base import Found, Masks, Media, Options, Table
from flows.message.tables import HEAD_ROWS, CsvOptions, Row, Rows
from flows.message.text import text_of
from flows.message.values import Value, kind_of

SEPARATORS = ",;\t|"
MAX_CELL = 16 * 1024 * 1024
_HEAD_LINES, _HEAD_SIZE = 200, 256 * 1024
_TSV = "text/tab-separated-values"
_NO_OPTIONS = CsvOptions()
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_NAMED_SEPARATOR = re.compile(rb'(?:\xef\xbb\xbf)?"?sep=(.)', re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")

Cells = list[re.Match[bytes]]


class Csv(Table):
    name, title, default_type = "csv", "CSV", "text/csv"
    media_types = (default_type, "application/csv", "text/comma-separated-values", _TSV)
    endings = {".csv": default_type, ".tsv": _TSV}
    masking = "by name"

    def rows(self, raw: bytes, charset: str | None, options: Options) -> Rows:
        return stream(io.StringIO(charsets.decode(raw, charset), newline=""), options.csv)

    def stream(self, file: BinaryIO, options: Options, max_size: int) -> Rows:
        return stream(charsets.lines(file, options.charset), options.csv)

    def write(self, value: Value, media: Media, options: Options) -> str:
        return write(value, separator="\t" if media.name == _TSV else ",")

    def find_masked(self, data: bytes, masks: Masks, options: Options) -> Iterator[Found]:
        return masked_cells(data, masks, options, labelled=True)


def read(text: str, options: CsvOptions | None = None) -> list[dict[str, Value]]:
    return [row for _, row in stream(io.StringIO(text, newline=""), options)]


def stream(lines: Iterable[str], options: CsvOptions | None = None) -> Rows:
    """Each row with its number, in constant memory. `lines` keep their ends, as from `open(..., newline="")`."""
    options = options or _NO_OPTIONS
    csv.field_size_limit(MAX_CELL)
    lines = iter(lines)
    head = list(islice(lines, _HEAD_LINES))
    if not head:
        return iter(())
    head[0] = head[0].removeprefix("\ufeff")
    separator = options.separator
    if named := _SEPARATOR_LINE.fullmatch(head[0]):
        separator, head[0] = named[1], "\n"
    separator = _checked(separator or _find_separator(head, options))
    return tables.records(_rows(chain(head, lines), separator, _is_padded(head, separator)), options)


def _checked(separator: str) -> str:
    if len(separator) != 1 or separator in '"\r\n':
        raise MessageError(f"a separator is one character, and no quote or line break; found {separator!r}")
    return separator


def _rows(lines: Iterable[str], separator: str, padded: bool) -> Iterator[Row]:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True), 1):
            yield number, cells
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is longer than {MAX_CELL} characters"
        elif "end of data" in str(error):
            cause = "a quote is never closed"
        else:
            cause = "text follows a closing quote; a quote inside a quoted cell is written twice"
        raise MessageError(f"not valid CSV in row {number + 1}: {cause}") from error


def _sample(head: list[str], separator: str, padded: bool = True) -> list[Sequence[str]]:
    """The first rows, read leniently: the head may end inside a cell, and the separator may be the wrong one."""
    rows = enumerate(csv.reader(head, delimiter=separator, skipinitialspace=padded))
    try:
        return [cells for _, cells in islice(tables.filled(rows), HEAD_ROWS)]
    except csv.Error:
        return []


def _is_padded(head: list[str], separator: str) -> bool:
    """Whether a space follows every separator, as in a file that was typed: `a, b, c`."""
    unquoted = '"'.join("".join(head).split('"')[::2])
    return (
        separator != " "
        and f"{separator} " in unquoted
        and not re.search(re.escape(separator) + r'[^ "\r\n]', unquoted)
    )


class _Fit(NamedTuple):
    known_columns: int
    splits_header: bool
    even: bool


def _find_separator(head: list[str], options: CsvOptions) -> str:
    text = "".join(head)
    samples = {separator: rows for separator in SEPARATORS if separator in text and (rows := _sample(head, separator))}
    spellings = options.spellings()
    fits = {separator: _fit(rows, spellings) for separator, rows in samples.items()}
    best = max(fits.values(), default=None)
    if best is None:
        return ","
    if not best.splits_header:
        for separator, rows in samples.items():
            if not best.known_columns and 2 * sum(len(cells) > 1 for cells in rows) >= len(rows):
                raise MessageError(
                    f"the first row has one cell, but rows below it are divided by {separator!r}; "
                    f"{tables.TITLE_HINT}; for a table of one column, do the same"
                )
        # One column: what looks like a separator is part of its text.
        return next((separator for separator in SEPARATORS if separator not in samples), ",")
    candidates = [separator for separator, fit in fits.items() if fit == best]
    if len(candidates) > 1:
        raise MessageError(
            f"the separator could be {' or '.join(map(repr, candidates))}; set it in `csv: {{separator: ...}}`"
        )
    return candidates[0]


def _fit(rows: list[Sequence[str]], spellings: dict[str, str]) -> _Fit:
    scores = [tables.matches(cells, spellings) for cells in rows] if spellings else [0]
    place = scores.index(max(scores))
    width = len(rows[place])
    return _Fit(scores[place], width > 1, all(len(cells) == width for cells in rows[place:]))


def write(rows: Value, columns: Sequence[str] | None = None, separator: str = ",") -> str:
    """A header and a line for each object. Without `columns`, every key is one, in order of first appearance."""
    rows = [rows] if isinstance(rows, dict) else rows
    if not isinstance(rows, list):
        raise MessageError(f"CSV is written from a list of objects; found {kind_of(rows)}")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise MessageError(f"CSV is written from a list of objects; item {number} is {kind_of(row)}")
    columns = columns or list(dict.fromkeys(chain.from_iterable(rows)))
    if not columns:
        return ""
    # A spreadsheet splits by the separator of its locale, so a cell that holds any of them is quoted.
    needs_quotes = re.compile(f'["\r\n{re.escape(SEPARATORS + _checked(separator))}]|^ ').search

    def cell(text: str) -> str:
        if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
            text = "'" + text
        if needs_quotes(text) and (separator in text or not _NUMBER.fullmatch(text)):
            return '"' + text.replace('"', '""') + '"'
        return text

    places = [(name, f"a cell in the column {name!r}") for name in columns]
    lines = [separator.join(map(cell, columns))]
    lines += [separator.join([cell(text_of(row.get(name), place)) for name, place in places]) for row in rows]
    return "".join((line or '""') + "\r\n" for line in lines)


def masked_cells(data: bytes, masks: Masks, options: Options, labelled: bool) -> Iterator[Found]:
    """Also in a table that cannot be read. One not `labelled` as CSV needs a row as wide as its header below that."""
    if b"\n" not in data and b"\r" not in data:
        return
    table = options.csv or _NO_OPTIONS
    separators = [each.encode() for each in dict.fromkeys([*SEPARATORS, table.separator or ","])]
    if named := _NAMED_SEPARATOR.match(data):
        separators = [named[1]]
    head = data[:_HEAD_SIZE]
    headers = [
        (header, separator)
        for separator in separators
        if (separator in head or separator == b",") and (header := _header(head, separator, masks, table, labelled))
    ]
    widest = max((len(header) for header, _ in headers), default=0)
    for header, separator in headers:
        if len(header) == widest:
            yield from _below(data, header, separator, masks)


def _below(data: bytes, header: Cells, separator: bytes, masks: Masks) -> Iterator[Found]:
    masked = [index for index, cell in enumerate(header) if masks(_text(cell))]
    for cells in _cells_by_row(data, separator, header[-1].end()):
        for index in masked:
            if index < len(cells):
                cell = cells[index]
                yield Found(*cell.span(1 if cell[1] and not cell[2] else 0), [_text(cell)])
        if len(cells) != len(header):  # nobody can tell which cell is which
            yield Found(cells[0].start(), cells[-1].end())


def _header(head: bytes, separator: bytes, masks: Masks, options: CsvOptions, labelled: bool) -> Cells | None:
    rows = list(islice(_cells_by_row(head, separator, 0), HEAD_ROWS + 1))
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


def _cells_by_row(data: bytes, separator: bytes, start: int) -> Iterator[Cells]:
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
