"""What reading and writing both know about protobuf's types."""

import math
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Generic, TypeVar

from flows.message.values import read_decimal

WELL_KNOWN = "google.protobuf."
WRAPPERS = [
    f"{kind}Value" for kind in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
]
# These are not objects of their fields.
SPECIAL = frozenset({"Any", "Duration", "FieldMask", "ListValue", "Struct", "Timestamp", "Value", *WRAPPERS})
NULL_VALUE = "google.protobuf.NullValue"
NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}

_FLOAT = struct.Struct("<f")
Converter = TypeVar("Converter")


class Converters(dict[Any, Converter], Generic[Converter]):
    """One for each message descriptor, made at its first use, since a type may contain itself."""

    def __init__(self, make: Callable[[Any], Converter]) -> None:
        self._make = make

    def __missing__(self, descriptor: Any) -> Converter:
        converter = self[descriptor] = self._make(descriptor)
        return converter


def special_name(descriptor: Any) -> str | None:
    return descriptor.name if descriptor.name in SPECIAL and descriptor.full_name.startswith(WELL_KNOWN) else None


def is_map(field: Any) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def fields_by_key(descriptor: Any) -> dict[str, Any]:
    """An extension has its full name in brackets."""
    extensions = descriptor.file.pool.FindAllExtensions(descriptor) if descriptor.is_extendable else ()
    return {field.name: field for field in descriptor.fields} | {f"[{field.full_name}]": field for field in extensions}


def packed_type(holder: Any, type_url: str) -> Any:
    """The descriptor that an Any names, or None if the proto does not define it."""
    try:
        return holder.DESCRIPTOR.file.pool.FindMessageTypeByName(type_url.rpartition("/")[2])
    except KeyError:
        return None


def as_float32(number: float) -> float:
    try:
        return _FLOAT.unpack(_FLOAT.pack(number))[0]
    except OverflowError:
        return math.copysign(math.inf, number)


def double_value(number: float) -> Decimal | str:
    """The shortest number that stands for this one."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    return read_decimal(repr(number).removesuffix(".0"))


def float_value(number: float) -> Decimal | str:
    for digits in (6, 7, 8, 9):
        if as_float32(short := float(f"{number:.{digits}g}")) == number:
            break
    return double_value(short)
