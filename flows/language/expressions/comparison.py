"""Equality, order and membership. Values of different kinds do not compare, except with null."""

from collections.abc import Hashable
from contextlib import suppress
from datetime import date, tzinfo
from decimal import Decimal

from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import (
    DATE,
    INSTANT,
    NULL,
    NUMBER,
    TEMPORAL,
    TEXT,
    Kinds,
    advice,
    described,
    kind_of,
    named,
)
from flows.language.expressions.moments import as_moment
from flows.language.expressions.values import is_null, items, single
from flows.message.values import Value

ORDERED = NUMBER | TEXT | TEMPORAL


def cannot_compare(left: Kinds, right: Kinds) -> str:
    both = left | right
    hint = (
        "; take the instant's day with date()" if both == DATE | INSTANT else advice(both & NULL or both, both - TEXT)
    )
    return f"cannot compare {named(left)} with {named(right)}{hint}"


def identity(value: Value) -> Hashable:
    """The same for equal values and for no others: 1.0 is 1, but true is not."""
    value = single(value)
    if isinstance(value, list):
        return list, *map(identity, value)
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    return (bool, value) if type(value) is bool else value


def _alike(left: Value, right: Value, zone: tzinfo) -> tuple[Value, Value]:
    """Both as values of one kind. Beside a date or an instant, ISO text is one too."""
    left, right = single(left), single(right)
    if isinstance(left, date | str) and isinstance(right, date | str) and (type(left), type(right)) != (str, str):
        left, right = as_moment(left, zone), as_moment(right, zone)
    if kind_of(left) != kind_of(right):
        raise Unfit(cannot_compare(kind_of(left), kind_of(right)))
    return left, right


def equal(left: Value, right: Value, zone: tzinfo) -> bool:
    if is_null(left) or is_null(right):
        return is_null(left) and is_null(right)
    left, right = _alike(left, right, zone)
    return identity(left) == identity(right)


def ordered(left: Value, right: Value, zone: tzinfo) -> tuple[Value, Value]:
    """Both in a form that `<` compares."""
    left, right = _alike(left, right, zone)
    if not kind_of(left) <= ORDERED:
        raise Unfit(f"only numbers, texts and dates have an order, and this is {described(left)}")
    return left, right


def sortable(values: list[Value], zone: tzinfo) -> list[Value]:
    """The values in a form that sorts. They must all be of one kind."""
    types = set(map(type, values))
    if types <= {int, Decimal} or types == {str}:
        return values
    sample = next((value for value in values if isinstance(value, date)), values[0])
    return [ordered(value, sample, zone)[0] for value in values]


def member(value: Value, whole: Value, zone: tzinfo) -> bool:
    value = single(value)
    if isinstance(whole, str | dict):
        if value is not None and type(value) is not str:
            raise Unfit(f"cannot look for {described(value)} in {described(whole)}{advice(kind_of(value), TEXT)}")
        return value is not None and value in whole
    candidates = items(whole)
    if type(value) in (str, int) and set(map(type, candidates)) <= {type(value)}:
        return value in candidates
    mismatch = None
    for candidate in candidates:
        try:
            if equal(value, candidate, zone):
                return True
        except Unfit as unfit:
            mismatch = unfit
    # A list of mixed kinds may hold the value. If it does not, a plain "no" could hide "7" against 7.
    if mismatch:
        raise mismatch
    return False


class Search:
    """`member` for a loop. A list that is searched again is indexed, or n searches would take n² steps."""

    __slots__ = ("_index", "_type", "_whole")

    def __init__(self) -> None:
        self._whole: Value = None
        self._index: set[Value] | None = None
        self._type: type | None = None

    def finds(self, value: Value, whole: Value, zone: tzinfo) -> bool:
        if whole is not self._whole:
            self._whole, self._index, self._type = whole, None, None
        elif self._index is None:
            self._index = set()
            with suppress(Unfit):
                candidates = [each for each in map(single, items(whole)) if each is not None]
                if set(map(type, candidates)) in ({str}, {int}):
                    self._index, self._type = set(candidates), type(candidates[0])
        if self._index and type(value := single(value)) is self._type:
            return value in self._index
        return member(value, whole, zone)
