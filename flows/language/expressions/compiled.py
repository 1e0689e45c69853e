"""What goes into the compilers of expressions and templates, and what comes out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from flows.language.expressions.errors import Mistake
from flows.language.token import Token
from flows.message.values import Value

Evaluate = Callable[[Token], Value]
Expect = Literal["boolean", "text", "list"]
Landing = Literal["value", "text", "json", "xml", "url", "header", "file"]


@dataclass(frozen=True)
class Context:
    """`locals` are further names in scope, read from `token.locals`. `filters` are keyed `namespace.name`."""

    timezone: str = "UTC"
    namespaces: Mapping[str, str] = field(default_factory=dict)
    locals: Collection[str] = ()
    filters: Mapping[str, Callable[..., Value]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PathUse:
    """A path as far as the text fixes it: `steps` stop at the first `[*]` or computed key."""

    root: str
    steps: tuple[str | int, ...]
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class CallUse:
    name: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Compiled:
    """`evaluate` raises ExpressionError, or MessageError if `$` cannot be parsed.

    `effects` maps each effect that is needed to the offset of its first use. A `constant` never reads its token.
    Results are cached and shared, so nothing in them may be changed.
    """

    evaluate: Evaluate
    mistakes: list[Mistake]
    paths: list[PathUse]
    calls: list[CallUse]
    effects: dict[str, int]
    constant: bool
