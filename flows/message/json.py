"""JSON with exact numbers, both ways."""

import json
import re
from array import array
from decimal import Decimal
from itertools import accumulate

import msgspec

from flows.message import charsets
from flows.message.errors import MessageError
from flows.message.values import MAX_DEPTH, TOO_DEEP, TOO_LONG, Value, number_text, read_decimal
from flows.message.xml import Nodes

_decode = msgspec.json.Decoder(float_hook=read_decimal).decode
_minus_zero = re.compile(rb"-0(?![^,\]}\s])").search
_escaped_colons = re.compile(rb"\\u003[aA]").findall
_BACKSLASH = ord("\\")
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_HALF_A_PAIR = re.compile(rb"\\u[dD][89a-fA-F]")
_HINTS = (
    ((b"NaN", b"Infinity"), "JSON has no such number"),
    ((b"/", b"#"), "JSON has no comments"),
    ((b"'",), "JSON text takes double quotes"),
    ((b"<",), "this looks like XML or HTML"),
)


def decode(raw: bytes | str, last_key_wins: bool = False) -> Value:
    """An object that gives one key two values is refused, since one of them would be lost."""
    if isinstance(raw, str):
        raw = charsets.encode(raw)
    if raw.startswith(charsets.BYTE_ORDER_MARKS):
        raw = charsets.decode(raw).encode()
    try:
        value = _decode(raw)
    except RecursionError:
        raise MessageError(f"the JSON {TOO_DEEP}") from None
    except msgspec.ValidationError as error:
        raise MessageError(TOO_LONG) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _explain(raw, error) from error
    if len(raw) > 2 * MAX_DEPTH and raw.count(b"{") + raw.count(b"[") > MAX_DEPTH and _depth(raw) > MAX_DEPTH:
        raise MessageError(f"the JSON {TOO_DEEP}")
    if not last_key_wins and _may_repeat_a_key(raw, value):
        json.loads(raw, object_pairs_hook=_refuse_repeats, parse_float=str.encode, parse_int=str.encode)
    if _minus_zero(raw):
        # msgspec has no hook for integers, and an int has no negative zero.
        return json.loads(raw, parse_float=read_decimal, parse_int=lambda n: Decimal(n) if n == "-0" else int(n))
    return value


def _may_repeat_a_key(raw: bytes, value: Value) -> bool:
    """A member that was dropped takes its colon with it, and writing a value is far quicker than walking it."""
    colons = raw.count(b":")
    if colons < 2 or (type(value) is dict and colons == len(value)):
        return False
    if _BACKSLASH in raw:
        colons += len(_escaped_colons(raw))
    return _encode(value).count(b":") != colons


def _refuse_repeats(members: list[tuple[str, object]]) -> dict[str, object]:
    seen: dict[str, object] = {}
    for key, value in members:
        if seen.setdefault(key, value) != value:
            raise MessageError(f"an object of the JSON has the key {key[:80]!r} twice, so one value would be lost")
    return seen


def _depth(raw: bytes) -> int:
    """How deep valid JSON is nested, without a Python step for each value."""
    if b"\\" in raw:
        raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = raw.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    return max(accumulate(array("b", outside_strings)), default=0)


def _explain(raw: bytes, error: Exception) -> MessageError:
    charsets.decode(raw)  # a wrong charset is the better explanation
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
    cause, offset = (found[1], int(found[2])) if found else ("it ends too soon", len(raw))
    if _HALF_A_PAIR.search(raw, max(0, offset - 12), offset + 6) and ("surrogate" in cause or not found):
        cause = "an escape gives only half of a character"
    elif cause == "invalid character":
        cause = f"unexpected {raw[offset : offset + 12].decode(errors='ignore')!r}"
        cause += next((f"; {hint}" for start, hint in _HINTS if raw.startswith(start, offset)), "")
    elif cause == "trailing characters":
        cause = "more follows the end of the value"
    before = raw[:offset].decode(errors="ignore")
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    return MessageError(f"not valid JSON at line {line}, column {column}: {cause}")


def _convert(value: Value) -> Value:
    if isinstance(value, Nodes):
        return value.scalar()
    if isinstance(value, Decimal):
        return msgspec.Raw(number_text(value))
    raise TypeError(f"{type(value).__name__} is not a message value")


_encode = msgspec.json.Encoder(enc_hook=_convert, decimal_format="number").encode
_encode_plainly = msgspec.json.Encoder(enc_hook=_convert, decimal_format=_convert).encode
_CAPITAL_E = ord("E")  # looking for one byte is far quicker than the pattern
_exponent = re.compile(rb"E[+-]\d").search


def encode(value: Value) -> bytes:
    """Dates become ISO text, bytes base64, and an XML node its text."""
    try:
        raw = _encode(value)
        # Left to itself, msgspec writes 0.0000001 as 1E-7.
        return _encode_plainly(value) if _CAPITAL_E in raw and _exponent(raw) else raw
    except RecursionError:
        raise MessageError(f"the value {TOO_DEEP}") from None
    except UnicodeEncodeError as error:
        raise MessageError(f"{error.object[error.start]!r} is half of a character, and cannot be written") from error
    except ValueError as error:
        raise MessageError(TOO_LONG) from error
