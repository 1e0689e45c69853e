"""Seeing through the escapes of JSON, URLs and XML, while remembering where each byte came from."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]

LAYERS = 3  # as in a URL inside JSON inside a form

JSON = re.compile(rb"""\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|["'\\/bfnrt])""")
URL = re.compile(rb"%[0-9a-fA-F]{2}")
XML = re.compile(rb"&(?:amp|lt|gt|quot|apos|#[0-9]{1,8}|#x[0-9a-fA-F]{1,8});")
ANY = re.compile(b"|".join(kind.pattern for kind in (JSON, URL, XML)))
# Mail, PEM and XML signatures break base64 into lines.
LINE_BREAK = re.compile(rb"[\r\n](?<=[A-Za-z0-9+/_-]{16}.)\s*", re.DOTALL)
# A line break and the indentation after it, as they may stand in the bytes.
ANY_BREAK = rb"(?:\s|\\+[rnt]|\\+u000[ad9]|%0[ad9]|%20)"
_ESCAPED_BREAK = re.compile(rb"\\\\*(?:[rnt]|u000[adAD9])|%(?:0[adAD9]|20)")
_LF, _CR, _BACKSLASH, _PERCENT = b"\n\r\\%"
_MARKS = ((ord("\\"), JSON), (ord("%"), URL), (ord("&"), XML))

_NAMED = {b"&amp;": b"&", b"&lt;": b"<", b"&gt;": b">", b"&quot;": b'"', b"&apos;": b"'"}
_NAMED |= {rb"\b": b"\b", rb"\f": b"\f", rb"\n": b"\n", rb"\r": b"\r", rb"\t": b"\t"}


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@lru_cache(maxsize=4096)
def _meaning(escape: bytes) -> bytes:
    if escape in _NAMED:
        return _NAMED[escape]
    if escape.startswith(b"%"):
        return bytes.fromhex(escape[1:].decode())
    if escape.startswith(b"&"):
        code = int(escape[3:-1], 16) if escape.startswith(b"&#x") else int(escape[2:-1])
        return to_bytes(chr(min(code, 0x10FFFF)))
    if escape.startswith(rb"\u"):
        return bytes.fromhex(escape.replace(rb"\u", b"").decode()).decode("utf-16-be", "replace").encode()
    return escape[1:]


def unescape(data: bytes, kind: re.Pattern[bytes] = ANY) -> bytes:
    # Looking for one byte, or for a pattern that begins with one, is many times quicker than for any of three.
    present = [marked for mark, marked in _MARKS if mark in data]
    if not present:
        return data
    if kind is ANY and len(present) == 1:
        [kind] = present
    return kind.sub(lambda found: _meaning(found[0]), data)


class View:
    """`data` is what is left of the original when some layers of escapes are taken off."""

    def __init__(self, data: bytes, outer: "View | None" = None, taken_off: re.Pattern[bytes] = ANY) -> None:
        self._taken_off = taken_off
        self.data = data
        self._outer = outer
        self._ends: list[int] = []
        self._outer_ends: list[int] = []

    def inner(self) -> "View | None":
        data = unescape(self.data)
        return View(data, self) if len(data) < len(self.data) else None

    def unbroken(self) -> "View | None":
        """With the lines of base64 joined."""
        data = LINE_BREAK.sub(b"", self.data) if _LF in self.data or _CR in self.data else self.data
        return View(data, self, LINE_BREAK) if len(data) < len(self.data) else None

    def locate(self, start: int, end: int) -> Span:
        """Where a span of this view lies in the original."""
        if self._outer is None:
            return start, end
        if not self._ends:
            self._measure(self._outer.data)
        # A break that follows the span is no part of it.
        end = self._outward(end) if self._taken_off is ANY else self._outward(end - 1) + 1
        return self._outer.locate(self._outward(start), end)

    def _measure(self, outer: bytes) -> None:
        self._ends, self._outer_ends, saved = [0], [0], 0
        for found in self._taken_off.finditer(outer):
            saved += len(found[0]) - (len(_meaning(found[0])) if self._taken_off is ANY else 0)
            self._ends.append(found.end() - saved)
            self._outer_ends.append(found.end())

    def _outward(self, offset: int) -> int:
        index = bisect_right(self._ends, offset) - 1
        return self._outer_ends[index] + offset - self._ends[index]


def views(data: bytes) -> Iterator[View]:
    """The data itself, then each layer below it. A change to a view's data carries into the next."""
    view = View(data)
    yield view
    for _ in range(LAYERS):
        inner = view.inner()
        if inner is None:
            return
        yield (view := inner)


def value_views(data: bytes) -> Iterator[View]:
    """Where a known value may show: in each layer, and across the line breaks of its base64."""
    for view in views(data):
        yield view
        if joined := view.unbroken():
            yield joined


def squeezed(data: bytes) -> bytes | None:
    """For a quick test: what a line break split, escaped or not, is whole in this. None if there is no break."""
    if _BACKSLASH in data or _PERCENT in data:
        data = _ESCAPED_BREAK.sub(b"", data)
    elif _LF not in data and _CR not in data:
        return None
    return data.translate(None, b" \t\r\n")
