"""Rows that speak about a table rather than belong to it: its units, and its totals."""

import re
from collections.abc import Iterable, Iterator, Sequence

from flows.message.errors import MessageError

Row = tuple[int, Sequence[str]]

_TOTALS_LABEL = re.compile(
    r"\s*(?:(?:grand|sub)[ -]?)?(?:totale?s?|totaal|sum|summe|suma|somme|gesamt(?:summe)?)(?: g[eé]n[eé]ral)?[\s:]*",
    re.IGNORECASE,
).fullmatch
_WORD = re.compile(r"[^\W\d_]{4}").search  # longer than a currency or a unit
_AMOUNT = re.compile(r"\s*[-+]?\d[\d\s.,:/-]*").fullmatch


def without_units(head: list[Row], policy: str | None) -> list[Row]:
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


def without_totals(rows: Iterable[Row], policy: str | None) -> Iterable[Row]:
    if policy == "skip":
        return (row for row in rows if not _totals_label(row[1]))
    return _refusing_closing_totals(rows) if policy == "refuse" else rows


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
