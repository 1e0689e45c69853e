"""Pieces of a file that know where they are: YAML values, and the text of blocks."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from flows.language.source import Extent
from flows.message.values import Value

_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Numbers as JSON spells them, so that 00420 and +40721 stay text.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]+)?([eE][-+]?[0-9]{1,4})?")

# One match for each character of a scalar's value that is not blank. Blanks are folded, so they cannot be counted.
_VISIBLE = re.compile(r"([^ \t\n])")
_SPELLINGS = {
    "'": re.compile(r"(''|[^ \t\n])"),
    '"': re.compile(r"\\(?:[nt \t\n]|(?:x|u00|U000000)(?:20|09|0[aA]))|(\\(?:x..|u....|U.{8}|.)|[^ \t\n])"),
}

# Where each such character is in the value, and where it is spelled in the file.
_Alignment = tuple[list[int], list[tuple[int, int]]]


class Entry(NamedTuple):
    key: "Node"
    value: "Node"


@dataclass(slots=True)
class Node:
    """`style` is "" for a plain scalar, else its quote or block sign, or "raw" for text that is not YAML.

    A `broken` node stands for a value whose error has been reported. `size` and `depth` count what aliases repeat.
    """

    kind: Literal["scalar", "list", "map", "broken"]
    start: int
    end: int
    text: str = ""
    style: str = ""
    items: list["Node"] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    size: int = 1
    depth: int = 1
    _alignment: _Alignment | None = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def raw(cls, text: str, start: int) -> "Node":
        return cls("scalar", start, start + len(text), text, "raw")

    @property
    def value(self) -> Value:
        if self.kind == "list":
            return [item.value for item in self.items]
        if self.kind == "map":
            return {name: entry.value.value for name, entry in self.entries.items()}
        if self.style:
            return self.text
        if self.text in _CONSTANTS:
            return _CONSTANTS[self.text]
        if number := _NUMBER.fullmatch(self.text):
            return Decimal(self.text) if number.lastindex else int(self.text)
        return self.text

    @property
    def is_null(self) -> bool:
        return self.kind == "scalar" and self.value is None

    def part(self, start: int = 0, end: int | None = None) -> "Node":
        """A slice of raw text, without the blanks round it."""
        text = self.text[start:end]
        stripped = text.lstrip()
        return Node.raw(stripped.rstrip(), self.start + start + (len(text) - len(stripped) if stripped else 0))

    def locate(self, file_text: str, start: int, end: int | None = None) -> Extent:
        """Where a slice of `text` was written in the file."""
        start = min(start, len(self.text))
        end = min(max(end or 0, start + 1), len(self.text))
        if self.style == "raw":
            return Extent(self.start + start, self.start + end)
        visible, written = self._alignment = self._alignment or self._align(file_text)
        before, through = bisect_left(visible, start), bisect_left(visible, end)
        if before >= len(written):
            last = written[-1][1] if written else self.start
            return Extent(last, last)
        return Extent(written[before][0], written[min(max(through - 1, before), len(written) - 1)][1])

    def _align(self, file_text: str) -> _Alignment:
        first = self.start
        if self.style in ("|", ">"):
            first = file_text.find("\n", first, self.end) + 1 or self.end
        elif self.style in _SPELLINGS:
            first = file_text.find(self.style, first, self.end) + 1 or self.end
        spelled = _SPELLINGS.get(self.style, _VISIBLE).finditer(file_text, first, self.end)
        return [found.start() for found in _VISIBLE.finditer(self.text)], [
            found.span() for found in spelled if found[1]
        ]
