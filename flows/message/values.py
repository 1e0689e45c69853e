"""The values that messages are made of, and how numbers are spelled.

A value is None, bool, int, Decimal (never float), str, bytes, a list, a dict with text keys, a date, an aware
datetime, or XML nodes. It is never changed once it is shared.
"""

from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from flows.message.errors import MessageError

Value = Any

MAX_DEPTH = 128
MAX_DIGITS = 4300  # Python's own bound on converting between integers and text
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
TOO_LONG = f"a number has more than {MAX_DIGITS} digits"


class Scientific(Decimal):
    """A number that arrived with an exponent, and leaves as it was spelled. Arithmetic gives a plain Decimal."""

    __slots__ = ("spelling",)
    spelling: str


def read_decimal(text: str) -> Decimal:
    """The number that `text` spells in JSON's notation."""
    if len(text) > MAX_DIGITS:
        raise MessageError(TOO_LONG)
    if "e" not in text and "E" not in text:
        return Decimal(text)
    try:
        number = Scientific(text)
        if abs(number.adjusted()) <= MAX_DIGITS:
            number.spelling = text
            return number
    except InvalidOperation:
        pass
    raise MessageError(f"the exponent of {text[:40]} is beyond ±{MAX_DIGITS}")


def number_text(number: int | Decimal) -> str:
    """Every digit, and an exponent only if the number arrived with one."""
    if isinstance(number, Scientific):
        return number.spelling
    try:
        text = str(number)
    except ValueError:
        raise MessageError(TOO_LONG) from None
    if isinstance(number, int) or "E" not in text:
        return text
    if abs(number.adjusted()) > MAX_DIGITS:
        raise MessageError(TOO_LONG)
    return format(number, "f")


def date_text(moment: date) -> str:
    return moment.isoformat().replace("+00:00", "Z")


_KINDS = (
    (type(None), "null"),
    (bool, "a boolean"),
    (int | Decimal, "a number"),
    (str, "text"),
    (bytes, "bytes"),
    (list, "a list"),
    (dict, "an object"),
    (datetime, "an instant"),
    (date, "a date"),
)


def kind_of(value: Value) -> str:
    """What to call a value in a message to a user."""
    return next((name for kind, name in _KINDS if isinstance(value, kind)), "XML")
