"""Exact arithmetic. Only a division that does not end is rounded."""

import decimal
import operator
from collections.abc import Callable
from decimal import Decimal

from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import NULL, NUMBER, TEMPORAL, TEXT, Kinds, advice, described, kind_of, named
from flows.language.expressions.limits import MAX_VISITS, check_text_size
from flows.language.expressions.values import is_number, marked, single
from flows.message.values import MAX_DIGITS, Value

Number = int | Decimal

QUOTIENT_DIGITS = 34
TOO_LARGE = f"the number would need more than the limit of {MAX_DIGITS:,} digits"
_PLAIN_NUMBERS = frozenset({int, Decimal})
_BOUND = 10**MAX_DIGITS
_FAULTS = [decimal.InvalidOperation, decimal.Overflow, decimal.Subnormal, decimal.Clamped]
ROUNDING = decimal.Context(prec=MAX_DIGITS, Emax=MAX_DIGITS - 1, Emin=-MAX_DIGITS, traps=_FAULTS)
EXACT = decimal.Context(prec=MAX_DIGITS, Emax=MAX_DIGITS - 1, Emin=-MAX_DIGITS, traps=[*_FAULTS, decimal.Rounded])


def plain(number: Decimal) -> Number:
    """A result with no negative zero, and no exponent standing in for zeros."""
    if not number:
        number = number.copy_abs()
    return int(number) if "E+" in str(number) else number


def bounded(number: int) -> int:
    if abs(number) >= _BOUND:
        raise Unfit(TOO_LARGE)
    return number


def _exact(
    on_integers: Callable[[int, int], int], on_decimals: Callable[[Number, Number], Decimal]
) -> Callable[[Value, Value], Number]:
    def calculate(left: Value, right: Value) -> Number:
        if type(left) is int and type(right) is int:
            return bounded(on_integers(left, right))
        if type(left) not in _PLAIN_NUMBERS or type(right) not in _PLAIN_NUMBERS:
            left, right = as_number(left), as_number(right)
        try:
            return plain(on_decimals(left, right))
        except decimal.DecimalException:
            raise Unfit(TOO_LARGE) from None

    return calculate


def as_number(value: Value) -> Number:
    if type(value) is Decimal or type(value) is int:
        return value
    value = single(value)
    if not is_number(value):
        raise Unfit(f"expected a number, found {described(value)}{advice(kind_of(value), NUMBER)}")
    return value


add_numbers = _exact(operator.add, EXACT.add)
subtract = _exact(operator.sub, EXACT.subtract)
multiply = _exact(operator.mul, EXACT.multiply)
# Python's own % follows the divisor's sign for integers and the dividend's for decimals; here both follow the dividend.
_remainder = _exact(lambda left, right: abs(left) % abs(right) * (-1 if left < 0 else 1), EXACT.remainder)


def add(left: Value, right: Value) -> Value:
    if type(left) in _PLAIN_NUMBERS and type(right) in _PLAIN_NUMBERS:
        return add_numbers(left, right)
    left, right = single(left), single(right)
    if type(left) is str and type(right) is str:
        check_text_size(len(left) + len(right))
        return left + right
    if is_number(left) and is_number(right):
        return add_numbers(left, right)
    if isinstance(left, list) and isinstance(right, list):
        if len(left) + len(right) > MAX_VISITS:
            raise Unfit(f"the list would have more than {MAX_VISITS:,} items")
        return marked(left + right)
    raise Unfit(cannot_add(kind_of(left), kind_of(right)))


def cannot_add(left: Kinds, right: Kinds) -> str:
    both = left | right
    if both == TEXT | NUMBER:
        hint = "; convert with number() to add, or with string() to join"
    elif both & TEMPORAL:
        hint = "; use date_add(), or date_format() to make text"
    else:
        hint = advice(both & NULL, both)
    return f"cannot add {named(left)} and {named(right)}{hint}"


def _divisor(value: Value) -> Number:
    if not (number := as_number(value)):
        raise Unfit("cannot divide by zero")
    return number


def remainder(left: Value, right: Value) -> Number:
    return _remainder(left, _divisor(right))


def divide(left: Value, right: Value) -> Number:
    left, right = as_number(left), _divisor(right)
    if type(left) is int and type(right) is int and not left % right:
        return left // right
    try:
        try:
            return plain(EXACT.divide(left, right))
        except decimal.Rounded:
            rounding = ROUNDING.copy()
            whole_digits = Decimal(left).adjusted() - Decimal(right).adjusted()
            rounding.prec = min(QUOTIENT_DIGITS + max(whole_digits, 0), MAX_DIGITS)
            return plain(rounding.divide(left, right))
    except decimal.DecimalException:
        raise Unfit(TOO_LARGE) from None


def negate(value: Value) -> Number:
    return multiply(value, -1)
