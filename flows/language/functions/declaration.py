"""How a function is declared. Checking, calling, completion and the reference page all read this."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import NamedTuple

from flows.language.expressions import kinds as kind
from flows.language.expressions.arithmetic import as_number
from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import Kinds, advice, described, kind_of
from flows.language.expressions.values import as_boolean, is_null, items, settle, single
from flows.message.values import Value

# A function is handed `x => …` in this form: it gives the result for each item in turn.
Each = Callable[[list[Value]], Iterator[Value]]


class Setting(NamedTuple):
    """What the flow's frontmatter tells a function."""

    zone: tzinfo
    namespaces: Mapping[str, str]


class Parameter(NamedTuple):
    """`convert` checks an argument, at compile time if it is a literal. Values of the type `fits` need no check.

    Null for a `nullable` first parameter gives the function's `for_null`. For a lambda, all this is about its result.
    A `skippable` one may be left out by writing `null`, though a value that turns out to be null is an error.
    """

    kinds: Kinds
    convert: Callable[[Value], Value]
    fits: type | None = None
    nullable: bool = True
    is_lambda: bool = False
    is_written: bool = False
    skippable: bool = False


@dataclass(frozen=True)
class Function:
    """In a `signature`, `name?` may be left out and `…` repeats. `example` evaluates to `result`, an expression too.

    `call` is given the Setting first if the function is `local`, and then the token if it `reads_token`.
    One that `hands_on` gives its arguments, or their items, as they are.
    """

    signature: str
    doc: str
    example: str
    result: str
    call: Callable[..., Value] = field(repr=False)
    parameters: tuple[Parameter, ...] = field(repr=False)
    gives: Kinds
    for_null: Value = None
    local: bool = False
    reads_token: bool = False
    hands_on: bool = False
    effect: str | None = None

    @cached_property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    def takes(self, count: int) -> bool:
        least = len(self.parameters) - self.signature.count("?")
        return least <= count and (count <= len(self.parameters) or "…)" in self.signature)

    def parameter(self, place: int) -> Parameter:
        return self.parameters[min(place, len(self.parameters) - 1)]


def _only(wanted: Kinds) -> Callable[[Value], Value]:
    def convert(value: Value) -> Value:
        value = single(value)
        if not kind_of(value) <= wanted:
            raise Unfit(f"expected {kind.named(wanted)}, found {described(value)}{advice(kind_of(value), wanted)}")
        return value

    return convert


def _whole_number(value: Value) -> int:
    number = as_number(value)
    if not -(10**18) < number < 10**18 or number != int(number):
        raise Unfit("expected a whole number of at most 18 digits")
    return int(number)


def _fields(value: Value) -> Value:
    return {} if is_null(value) else OBJECT.convert(value)


def _unchanged(value: Value) -> Value:
    return value


def from_text(convert: Callable[[str], Value]) -> Parameter:
    """Text that names or describes something, such as a zone or a pattern."""
    return Parameter(kind.TEXT, lambda value: convert(TEXT.convert(value)))


def one_of(*choices: str) -> Parameter:
    def chosen(text: str) -> str:
        if text not in choices:
            raise Unfit("expected one of " + ", ".join(f'"{choice}"' for choice in choices))
        return text

    return from_text(chosen)


TEXT = Parameter(kind.TEXT, _only(kind.TEXT), str)
TEXT_OR_BYTES = Parameter(kind.TEXT | kind.BYTES, _only(kind.TEXT | kind.BYTES), str)
NUMBER = Parameter(kind.NUMBER, as_number, int)
WHOLE = Parameter(kind.NUMBER, _whole_number)
OBJECT = Parameter(kind.OBJECT, _only(kind.OBJECT), dict)
FIELDS = Parameter(kind.OBJECT | kind.NULL, _fields, dict, nullable=False)
ITEMS = Parameter(kind.LIST | kind.NULL, items, list, nullable=False)
DATA = Parameter(kind.UNKNOWN, settle, nullable=False)
ANYTHING = Parameter(kind.UNKNOWN, _unchanged, nullable=False)
MAPPER = Parameter(kind.UNKNOWN, _unchanged, dict, is_lambda=True)
KEY = Parameter(kind.UNKNOWN, settle, str, is_lambda=True)
TEST = Parameter(kind.BOOLEAN, as_boolean, bool, is_lambda=True)
