"""Values to and from MariaDB's binary protocol."""

import struct
from collections.abc import Awaitable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

from asyncmy.constants import FIELD_TYPE

from connectors.values import Value, read_decimal, to_json

_DATES = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
_DATE = struct.Struct("<H5BI")
_FLOAT = struct.Struct("f")
_BINARY_CHARSET = 63
# What a DECIMAL can hold: digits in all, and digits after the point.
_PRECISION, _SCALE = 65, 38


def parameter(value: Value) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC)
    if isinstance(value, dict | list):
        return to_json(value).decode()
    if isinstance(value, Decimal) or (isinstance(value, int) and not -(2**63) <= value < 2**64):
        number = Decimal(value)
        scale = max(0, -int(number.as_tuple().exponent))
        # The server would cut a longer one down to a DECIMAL. As text it reaches its place whole.
        return number if scale <= _SCALE and max(0, number.adjusted() + 1) + scale <= _PRECISION else str(number)
    return value


async def column(packet: Awaitable[Any]) -> Any:
    """A column's description, which has the driver leave a date as bytes. It would read 2027-03-00 as NULL."""
    field = await packet
    if field.type_code not in _DATES:
        return field
    kept = {name: getattr(field, name) for name in ("name", "table_name", "flags", "description", "get_all_data")}
    return SimpleNamespace(type_code=FIELD_TYPE.BLOB, charsetnr=_BINARY_CHARSET, **kept)


def value_of(value: Any, kind: int) -> Value:
    if value is None:
        return None
    if isinstance(value, float):
        return read_decimal(_single(value) if kind == FIELD_TYPE.FLOAT else repr(value))
    if kind in _DATES:
        return _date(value, kind)
    if isinstance(value, timedelta):
        minutes, rest = divmod(abs(value), timedelta(minutes=1))
        fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
        return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"
    if kind == FIELD_TYPE.BIT and isinstance(value, bytes):
        return int.from_bytes(value)
    return value


def _single(value: float) -> str:
    """The fewest digits that give this FLOAT again. A whole number that needs more than six has all of its own."""
    for digits in range(6, 10):
        rounded = float(f"{value:.{digits}g}")
        with suppress(OverflowError):
            if _FLOAT.pack(rounded) == _FLOAT.pack(value):
                break
    return f"{value if digits > 6 and value.is_integer() and abs(value) < 1e15 else rounded:.15g}"


def _date(raw: bytes, kind: int) -> Value:
    """The server leaves out the parts at the end that are zero."""
    year, month, day, hour, minute, second, micro = parts = _DATE.unpack(raw.ljust(_DATE.size, b"\0"))
    with suppress(ValueError):
        if kind == FIELD_TYPE.DATE:
            return date(year, month, day)
        if kind == FIELD_TYPE.TIMESTAMP:
            return datetime(*parts, tzinfo=UTC)  # type: ignore[misc]
    text = f"{year:04}-{month:02}-{day:02}"
    fraction = f".{micro:06}" if micro else ""
    return text if kind == FIELD_TYPE.DATE else f"{text}T{hour:02}:{minute:02}:{second:02}{fraction}"
