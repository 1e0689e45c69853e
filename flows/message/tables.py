"""Rows of cells become objects keyed by their header, whether they come from CSV or from a workbook."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from flows.message.errors import MessageError
from flows.message.values import Value

HEAD_ROWS = 50  # how far down the header is looked for
TITLE_HINT = "if a title stands above the header, name the columns in `csv: {columns: [...]}`"

Row = tuple[int, Sequence[Value]]  # its number as the user sees it, and its cells
Rows = Iterator[tuple[int, dict[str, Value]]]  # the same, each as an object

_TOTALS_LABEL = re.compile(
    r"\s*(?:(?:grand|sub)[ -]?)?(?:totale?s?|totaal|sum|summe|suma|somme|gesamt(?:summe)?)(?: g[eé]n[eé]ral)?[\s:]*",
    re.IGNORECASE,
).fullmatch
_WORD = re.compile(r"[^\W\d_]{4}").search  # longer than a currency or a unit
_AMOUNT = re.compile(r"\s*[-+]?\d[\d\s.,:/-]*").fullmatch


@dataclass(frozen=True, slots=True)
class CsvOptions:
    """The header must have all of `columns`. It may have any of `optional_columns`, as a schema's properties.

    `units` and `totals` are `keep` (as is None), `skip` or `refuse`.
    """

    columns: Sequence[str] | None = None
    separator: str | None = None
    decimal: str | None = None
    date: str | None = None
    optional_columns: Sequence[str] = ()
    sheet: str | None = None
    units: str | None = None
    totals: str | None = None

    def spellings(self) -> dict[str, str]:
        return {fold(name): name for name in (*self.optional_columns, *(self.columns or ()))}


def fold(name: Value) -> str:
    return " ".join(str(name).replace("_", " ").split()).casefold()


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        for cell in row[1]:
            if not _blank(cell):
                yield row
                break


def _blank(cell: Value) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def matches(cells: Sequence[Value], spellings: dict[str, str]) -> int:
    """How many of the known columns a row names."""
    return len(spellings.keys() & set(map(fold, cells)))


def records(rows: Iterable[Row], options: CsvOptions) -> Rows:
    """Each row below the header, with its number, in constant memory."""
    rows = filled(rows)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    spellings = options.spellings()
    place = max(range(len(head)), key=lambda index: matches(head[index][1], spellings)) if spellings else 0
    header_number, header = head[place]
    names = _names(header_number, header, options)
    # A table may begin with one column that has no name, as data frames write their index.
    unnamed = [index for index, name in enumerate(names) if not name and index > 0]
    spare = names[0] == "" and all(_blank(cells[0]) for _, cells in head[place:])
    if spare:
        unnamed.insert(0, 0)
    named = [(index, name) for index, name in enumerate(names) if name or (index == 0 and not spare)] if unnamed else []
    width = len(names)
    hint = "" if spellings else f"; {TITLE_HINT}"
    below: Iterable[Row] = chain(_without_units(head[place + 1 :], options.units), rows)
    if options.totals == "skip":
        below = (row for row in below if not _totals_label(row[1]))
    for number, cells in _refusing_closing_totals(below) if options.totals == "refuse" else below:
        if len(cells) != width and (len(cells) < width or not all(map(_blank, cells[width:]))):
            count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
            advice = "; quote a cell that holds the separator, or set `csv: {separator: ...}`"
            advice = hint if hint and width == 1 else advice + hint
            raise MessageError(f"row {number} has {count}, but the header in row {header_number} has {width}{advice}")
        for index in unnamed:
            if not _blank(cells[index]):
                raise MessageError(
                    f"row {number} has a value in column {index + 1}, which has no name in row {header_number}{hint}"
                )
        yield (
            number,
            {name: cells[index] for index, name in named} if unnamed else dict(zip(names, cells, strict=False)),
        )


def _names(number: int, header: Sequence[Value], options: CsvOptions) -> list[str]:
    names = ["" if cell is None else str(cell).strip() for cell in header]
    while not names[-1]:
        names.pop()
    spellings = options.spellings()
    exact = {*options.optional_columns, *(options.columns or ())}
    names = [name if name in exact else spellings.get(fold(name), name) for name in names]
    counts = Counter(names)
    missing = [name for name in options.columns or () if name not in counts]
    if missing:
        raise MessageError(
            f"the header in row {number} lacks {', '.join(map(repr, missing))}, which `csv: {{columns}}` asks for"
        )
    for name, count in counts.items():
        if name and count > 1:
            raise MessageError(f"the header in row {number} has {count} columns named {name!r}")
    return names


def _without_units(head: list[Row], policy: str | None) -> list[Row]:
    """`head` begins below the header. A row of units has text only where the rows below it have amounts."""
    if policy not in ("skip", "refuse") or len(head) < 2:
        return head
    (number, first), below = head[0], head[1:]
    for index, cell in enumerate(first):
        column = [cells[index] for _, cells in below if index < len(cells) and cells[index].strip()]
        if cell.strip() and (_AMOUNT(cell) or not column or not all(map(_AMOUNT, column))):
            return head
    if policy == "refuse":
        raise _ambiguous(f"row {number} has only text, above columns of numbers", "units")
    return below


def _totals_label(cells: Sequence[str]) -> str | None:
    """The word that marks a row of totals, if it comes first and only amounts follow it."""
    texts = (cell for cell in cells if cell.strip())
    label = next(texts)
    return label.strip() if _TOTALS_LABEL(label) and not any(map(_WORD, texts)) else None


def _refusing_closing_totals(rows: Iterable[Row]) -> Iterator[Row]:
    last = None
    for row in rows:
        if last:
            yield last
        last = row
    if last and (label := _totals_label(last[1])):
        raise _ambiguous(f"row {last[0]} begins with {label!r}", "totals")
    if last:
        yield last


def _ambiguous(sign: str, key: str) -> MessageError:
    return MessageError(
        f"{sign}, so it may be a row of {key}; "
        f"set `csv: {{{key}: skip}}` to leave it out, or `csv: {{{key}: keep}}` if it is data"
    )
