"""A value as one of protobuf's scalar types. What would be rounded, cut or guessed is refused."""

import base64
import math
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from flows.message.proto import types
from flows.message.values import Value, date_text, kind_of
from flows.message.xml import Nodes

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,19}")
_URL_SAFE = str.maketrans("-_", "+/")


class Misfit(Exception):
    """`path` grows from its end, as the error leaves each list and object. The text never quotes a value."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem)
        self.path = path


def wrong_kind(value: Value, expected: str) -> Misfit:
    return Misfit(f"is {kind_of(value)}, where the proto has {expected}")


def nearest(name: str, known: list[str]) -> str:
    spellings = {each.lower(): each for each in known}
    found = get_close_matches(name[:100].lower(), spellings, n=1)
    return f"; did you mean `{spellings[found[0]]}`?" if found else ""


def scalar_of(field: Any) -> Callable[[Value], Any]:
    if field.enum_type is not None:
        return _enum(field.enum_type)
    return {
        field.CPPTYPE_INT32: _int32,
        field.CPPTYPE_UINT32: _integer("a uint32", 0, 2**32),
        field.CPPTYPE_INT64: _integer("an int64", -(2**63), 2**63),
        field.CPPTYPE_UINT64: _integer("a uint64", 0, 2**64),
        field.CPPTYPE_DOUBLE: double,
        field.CPPTYPE_FLOAT: _floating("a float", types.as_float32, types.float_value),
        field.CPPTYPE_BOOL: _boolean,
        field.CPPTYPE_STRING: binary if field.type == field.TYPE_BYTES else text,
    }[field.cpp_type]


def map_key_of(field: Any) -> Callable[[str], Any]:
    convert = scalar_of(field)
    if field.type == field.TYPE_STRING:
        return convert

    def key(name: str) -> Any:
        try:
            return convert(int(name) if _WHOLE.fullmatch(name) else {"true": True, "false": False}.get(name, name))
        except Misfit as error:
            raise Misfit(f"has a key that {error}") from None

    return key


def text(value: Value) -> str:
    if isinstance(value, Nodes):
        value = value.scalar()
    if isinstance(value, str):
        return value
    if isinstance(value, date):
        return date_text(value)
    raise wrong_kind(value, "a string")


def binary(value: Value) -> bytes:
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str):
        raise wrong_kind(value, "bytes")
    try:
        return base64.b64decode(value.translate(_URL_SAFE) + "=" * (-len(value) % 4), validate=True)
    except ValueError:
        raise Misfit("is text that is not base64, where the proto has bytes") from None


def _boolean(value: Value) -> bool:
    if type(value) is not bool:
        raise wrong_kind(value, "a bool")
    return value


def _integer(name: str, low: int, beyond: int) -> Callable[[Value], int]:
    # Services that were built on protobuf write 64-bit integers as text in their JSON.
    takes_text = beyond > 2**32

    def convert(value: Value) -> int:
        if type(value) is not int:
            if takes_text and isinstance(value, str) and _WHOLE.fullmatch(value):
                value = int(value)
            elif not isinstance(value, Decimal):
                raise wrong_kind(value, name)
            elif value != value.to_integral_value():
                raise Misfit(f"has a fraction, where the proto has {name}")
        if not low <= value < beyond:
            raise Misfit(f"is outside the range of {name}, {low} to {beyond - 1}")
        return int(value)

    return convert


def _floating(
    name: str, narrow: Callable[[float], float], shortest: Callable[[float], Value]
) -> Callable[[Value], float]:
    def convert(value: Value) -> float:
        if isinstance(value, str) and value in types.NOT_FINITE:
            return types.NOT_FINITE[value]
        if type(value) is not int and not isinstance(value, Decimal):
            raise wrong_kind(value, name)
        exact = Decimal(value)
        number = narrow(float(exact))
        if math.isinf(number) or (exact and not number):
            raise Misfit(f"is outside the range of {name}")
        # It fits if it comes back: in its shortest spelling, or with as many digits as it was given.
        if shortest(number) != exact:
            digits = len(bytes(exact.as_tuple().digits).rstrip(b"\0"))
            if Decimal(f"{number:.{digits - 1}e}") != exact:
                raise Misfit(f"has more digits than {name} holds; round() it")
        return number

    return convert


def _enum(enum: Any) -> Callable[[Value], int]:
    numbers = {value.name: value.number for value in enum.values}

    def convert(value: Value) -> int:
        if value is None and enum.full_name == types.NULL_VALUE:
            return 0
        if isinstance(value, str):
            if value not in numbers:
                raise Misfit(f"is not a value of {enum.full_name}{nearest(value, list(numbers))}")
            return numbers[value]
        if type(value) is not int:
            raise wrong_kind(value, f"the enum {enum.full_name}")
        if enum.is_closed and value not in enum.values_by_number:
            raise Misfit(f"is not a value of {enum.full_name}")
        return _int32(value)

    return convert


_int32 = _integer("an int32", -(2**31), 2**31)
double = _floating("a double", float, types.double_value)
