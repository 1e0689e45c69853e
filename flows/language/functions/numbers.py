"""Functions on numbers."""

import decimal
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from flows.language.expressions import kinds
from flows.language.expressions.arithmetic import (
    ROUNDING,
    TOO_LARGE,
    Number,
    add_numbers,
    as_number,
    bounded,
    negate,
    plain,
)
from flows.language.expressions.comparison import sortable
from flows.language.expressions.errors import Unfit
from flows.language.expressions.values import items, single
from flows.language.functions.declaration import (
    ANYTHING,
    ITEMS,
    NUMBER,
    WHOLE,
    Each,
    Function,
    Parameter,
    Setting,
    one_of,
)
from flows.message.errors import MessageError
from flows.message.values import MAX_DIGITS, Value, read_decimal

_SPELLING = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_MODES = {
    "half_up": decimal.ROUND_HALF_UP,
    "half_even": decimal.ROUND_HALF_EVEN,
    "down": decimal.ROUND_DOWN,
    "up": decimal.ROUND_UP,
    "floor": decimal.ROUND_FLOOR,
    "ceiling": decimal.ROUND_CEILING,
}


def _number(value: Value) -> Number:
    value = single(value)
    if type(value) is not str:
        return as_number(value)
    text = value.strip()
    if not _SPELLING.fullmatch(text):
        hint = "; a decimal comma or thousands marks must be changed first, with replace()" if "," in text else ""
        raise Unfit(f"the text is {'not a number like 1234.50' if text else 'empty, which is not a number'}{hint}")
    if len(text) > MAX_DIGITS:
        raise Unfit(TOO_LARGE)
    if text.lstrip("+-").isdigit():
        return int(text)
    try:
        return plain(Decimal(read_decimal(text)))
    except MessageError:
        raise Unfit(TOO_LARGE) from None


def _integer(number: Number) -> Number:
    if number != int(number):
        raise Unfit("the number has a fraction; say how to lose it with round()")
    return bounded(int(number))


def _round(number: Number, places: int = 0, mode: str = "half_up") -> Number:
    if abs(places) >= MAX_DIGITS:
        raise Unfit(TOO_LARGE)
    try:
        rounded = Decimal(number).quantize(Decimal((0, (1,), -places)), _MODES[mode], ROUNDING)
    except decimal.DecimalException:
        raise Unfit(TOO_LARGE) from None
    return plain(rounded) if places > 0 else int(rounded)


def _sum(values: list[Value], each: Each | None = None) -> Number:
    total: Number = 0
    for value in each(values) if each else values:
        if type(single(value)) is str:
            raise Unfit("expected numbers, found text; convert each with `sum(list, x => number(x))`")
        total = add_numbers(total, value)
    return total


def _extreme(choose: Callable[..., int], setting: Setting, *values: Value) -> Value:
    candidates = [single(value) for value in (items(values[0]) if len(values) == 1 else values)]
    keys = sortable(candidates, setting.zone)
    return candidates[choose(range(len(keys)), key=keys.__getitem__)] if keys else None


_NUMERIC = Parameter(kinds.TEXT | kinds.NUMBER, _number, int)

# fmt: off
NUMBER_FUNCTIONS = [
    Function(
        "number(text)", "The number that a text spells, with a point for decimals. A number stays as it is.",
        'number("012.50")', "12.50",
        lambda number: number, (_NUMERIC,), kinds.NUMBER,
    ),
    Function(
        "integer(value)", "A text or a number as a whole number. A fraction is an error, never dropped.",
        'integer("00420")', "420",
        _integer, (_NUMERIC,), kinds.NUMBER,
    ),
    Function(
        "round(number, places?, mode?)",
        "The number with exactly so many decimals, by default none. A half goes away from zero, unless `mode` is "
        '"half_even", "down", "up", "floor" or "ceiling".',
        "round(2.675, 2)", "2.68",
        _round, (NUMBER, WHOLE, one_of(*_MODES)), kinds.NUMBER,
    ),
    Function(
        "abs(number)", "The number without its sign.",
        "abs(-3.20)", "3.20",
        lambda number: negate(number) if number < 0 else number, (NUMBER,), kinds.NUMBER,
    ),
    Function(
        "sum(list, x => number?)", "The total of the items, or of what the function makes of each. No items give 0.",
        'sum(["0.1", "0.2"], x => number(x))', "0.3",
        _sum, (ITEMS, NUMBER._replace(is_lambda=True)), kinds.NUMBER,
    ),
    Function(
        "min(list or value, …)", "The least of a list, or of several values. No items give null.",
        "min([3, 1.5, 2])", "1.5",
        partial(_extreme, min), (ANYTHING,), kinds.UNKNOWN, local=True, hands_on=True,
    ),
    Function(
        "max(list or value, …)", "The greatest of a list, or of several values. No items give null.",
        "max(0, -4)", "0",
        partial(_extreme, max), (ANYTHING,), kinds.UNKNOWN, local=True, hands_on=True,
    ),
]
# fmt: on
