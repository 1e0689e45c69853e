"""Finding known values wherever they turn up, in one pass however many there are."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from flows.message.masking.escapes import LAYERS, Span, unescape

SHORTEST = 3  # `1` or `no` would hit everywhere, and the hits would give the value away
SHORTEST_INSIDE_A_WORD = 6
LONGEST_NEEDLE = 256  # a longer value is known by its beginning
_COMMONPLACE = {b"true", b"false", b"null", b"none"}
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def spellings(value: bytes, codecs: Iterable[str]) -> set[bytes]:
    """What to look for: a value (UTF-8, if it is text) in each charset, as a CSV cell and in base64."""
    value = value.strip()
    if len(value) < SHORTEST or value.lower() in _COMMONPLACE or not value.strip(b"*"):
        return set()
    found = {value, value.replace(b"\r\n", b"\n"), value.replace(b'"', b'""')}
    if not value.isascii():
        text = value.decode(errors="replace")
        for codec in codecs:
            with suppress(UnicodeEncodeError):
                found.add(text.encode(codec))
    # What looks like an escape in the value is taken off with the escapes around it.
    plain = value
    for _ in range(LAYERS):
        if (deeper := unescape(plain)) == plain:
            break
        found.add(plain := deeper)
    encoded = [b64encode(value).rstrip(b"=")]
    if len(value) >= SHORTEST_INSIDE_A_WORD:
        # Inside a longer base64 text it can start at three offsets, and shares its outer characters.
        for offset, shared in enumerate((0, 2, 3)):
            encoded.append(b64encode(bytes(offset) + value)[shared : (offset + len(value)) * 4 // 3])
    found.update(encoded, [each.translate(_URL_SAFE) for each in encoded])
    return {each for each in found if len(each) >= SHORTEST}


def _blur(data: bytes) -> bytes:
    return data.replace(b"+", b" ")  # a form writes one for the other


class Needles:
    def __init__(self, needles: Iterable[bytes]) -> None:
        lengths: dict[bytes, int] = {}
        for needle in needles:
            beginning = _blur(needle[:LONGEST_NEEDLE])
            lengths[beginning] = max(len(needle), lengths.get(beginning, 0))
        long = [needle for needle in lengths if len(needle) >= SHORTEST_INSIDE_A_WORD]
        short = [needle for needle in lengths if len(needle) < SHORTEST_INSIDE_A_WORD]
        self._lengths = [lengths[needle] for needle in long]
        self._long = _automaton(long, MatchKind.LeftmostLongest)
        self._short = _automaton(short, MatchKind.Standard)

    def __bool__(self) -> bool:
        return self._long is not None or self._short is not None

    def find(self, data: bytes) -> Iterator[Span]:
        data = _blur(data)
        if self._long is not None:
            for index, start, _ in self._long.find_matches_as_indexes(data):
                yield start, min(start + self._lengths[index], len(data))
        if self._short is not None:
            for _, start, end in self._short.find_matches_as_indexes(data, overlapping=True):
                if not (data[start - 1 : start].isalnum() or data[end : end + 1].isalnum()):
                    yield start, end


def _automaton(needles: list[bytes], kind: MatchKind) -> BytesAhoCorasick | None:
    # This is the kind that is quickest to build, and most are used for one row.
    return BytesAhoCorasick(needles, kind, Implementation.NoncontiguousNFA) if needles else None
