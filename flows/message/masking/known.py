"""Finding known values wherever they turn up, in one pass however many there are."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from flows.message.masking.escapes import LAYERS, Span, unescape

SHORTEST = 3  # `1` or `no` would hit everywhere, and the hits would give the value away
SHORTEST_INSIDE_A_WORD = 6
LONGEST_MATCHED = 256  # a longer value is known by its beginning
_FEW, _KEPT_BYTES = 40, 8192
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


def _plus_as_space(data: bytes) -> bytes:
    return data.replace(b"+", b" ")  # a form writes one for the other


class KnownValues:
    def __init__(self, spelled: Iterable[bytes]) -> None:
        lengths: dict[bytes, int] = {}
        for spelling in spelled:
            beginning = _plus_as_space(spelling[:LONGEST_MATCHED])
            lengths[beginning] = max(len(spelling), lengths.get(beginning, 0))
        self._beginnings = lengths

    def __bool__(self) -> bool:
        return bool(self._beginnings)

    @cached_property
    def _long(self) -> tuple[BytesAhoCorasick | None, list[int]]:
        long = {each: length for each, length in self._beginnings.items() if len(each) >= SHORTEST_INSIDE_A_WORD}
        return _automaton(list(long), MatchKind.LeftmostLongest), list(long.values())

    @cached_property
    def _short(self) -> BytesAhoCorasick | None:
        short = [each for each in self._beginnings if len(each) < SHORTEST_INSIDE_A_WORD]
        return _automaton(short, MatchKind.Standard)

    def may_be_in(self, data: bytes) -> bool:
        """A few are sought one by one, which is quicker than building what `find` needs."""
        if len(self._beginnings) > _FEW:
            return any(self.find(data))
        return max(map(_plus_as_space(data).find, self._beginnings), default=-1) >= 0

    def find(self, data: bytes) -> Iterator[Span]:
        data = _plus_as_space(data)
        long, lengths = self._long
        if long is not None:
            for index, start, _ in long.find_matches_as_indexes(data):
                yield start, min(start + lengths[index], len(data))
        if self._short is not None:
            for _, start, end in self._short.find_matches_as_indexes(data, overlapping=True):
                if not (data[start - 1 : start].isalnum() or data[end : end + 1].isalnum()):
                    yield start, end


def known_values(values: frozenset[bytes], codecs: frozenset[str]) -> KnownValues:
    """Most rows of a flow learn the same few values: the caller's key and the far end's."""
    small = len(values) <= _FEW and sum(map(len, values)) <= _KEPT_BYTES
    return (_cached if small else _spelled_out)(values, codecs)


def _spelled_out(values: frozenset[bytes], codecs: frozenset[str]) -> KnownValues:
    return KnownValues({each for value in values for each in spellings(value, codecs)})


_cached = lru_cache(maxsize=128)(_spelled_out)


def _automaton(patterns: list[bytes], kind: MatchKind) -> BytesAhoCorasick | None:
    # This is the kind that is quickest to build, and most are used for one row.
    return BytesAhoCorasick(patterns, kind, Implementation.NoncontiguousNFA) if patterns else None
