"""Changes to a source's text, and their places as editors count them."""

import re
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from flows.language.findings import Span

Json = dict[str, Any]


class Refusal(Exception):
    """The edit is not made, for the reason given."""


class Splice(NamedTuple):
    """`text` takes the place of what lies between two offsets of a Source's text."""

    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    for splice in sorted(splices, reverse=True):
        text = text[: splice.start] + splice.text + text[splice.end :]
    return text


def narrowed(text: str, splice: Splice) -> Splice:
    """Without the beginning and the end that it would leave as they are."""
    old, new = text[splice.start : splice.end], splice.text
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    return Splice(splice.start + head, splice.end - tail, new[head : len(new) - tail])


def _common_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


class EditorText:
    """A text as an editor holds it: perhaps with a BOM and CRLF, in lines from 0 and UTF-16 code units."""

    def __init__(self, text: str) -> None:
        self.has_bom = text.startswith("\ufeff")
        self.lines = re.split("\r\n?|\n", text.removeprefix("\ufeff"))
        self.line_break = found[0] if (found := re.search("\r\n?|\n", text)) else "\n"

    def range(self, span: Span) -> Json:
        return {"start": self._position(span.line, span.column), "end": self._position(span.end_line, span.end_column)}

    def edit(self, span: Span, text: str) -> Json:
        return {"range": self.range(span), "newText": text.replace("\n", self.line_break)}

    def _position(self, line: int, column: int) -> Json:
        units = len(self.lines[line - 1][: column - 1].encode("utf-16-le", "surrogatepass")) // 2
        return {"line": line - 1, "character": units + (self.has_bom and line == 1)}
