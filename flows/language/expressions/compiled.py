"""What goes into the compilers of expressions and templates, and what comes out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from flows.language.expressions.errors import Mistake
from flows.language.expressions.kinds import UNKNOWN, Kinds
from flows.language.token import Token
from flows.message.values import Value

Evaluate = Callable[[Token], Value]
Expect = Literal["boolean", "text", "list", "held"]
Landing = Literal["value", "text", "json", "xml", "html", "url", "path", "header", "file"]


@dataclass(frozen=True)
class Context:
    """`locals` are further names in scope, read from `token.locals`. Those in `trusted` may name a host, as `ctx` may.

    `filters` are keyed `namespace.name`.
    """

    timezone: str = "UTC"
    namespaces: Mapping[str, str] = field(default_factory=dict)
    locals: Collection[str] = ()
    filters: Mapping[str, Callable[..., Value]] = field(default_factory=dict)
    trusted: Collection[str] = ()

    def __hash__(self) -> int:
        return hash((self.timezone, *self.locals))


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
    `kinds` are those that the result may have, and `written` the paths whose value goes into text as it is.
    Results are cached and shared, so nothing in them may be changed.
    """

    evaluate: Evaluate
    mistakes: list[Mistake]
    paths: list[PathUse]
    calls: list[CallUse]
    effects: dict[str, int]
    constant: bool
    kinds: Kinds = UNKNOWN
    written: list[PathUse] = field(default_factory=list)


class Term(NamedTuple):
    """A compiled part of an expression.

    A `constant` has its `value` already. A `trusted` one is made of literals and config values alone. `origins` are
    the paths whose value it may hand on unchanged, and `holds_time` marks a literal with a date or instant inside.
    A `plain` one never gives XML nodes.
    """

    evaluate: Evaluate
    kinds: Kinds = UNKNOWN
    constant: bool = False
    value: Value = None
    trusted: bool = False
    origins: tuple[PathUse, ...] = ()
    holds_time: bool = False
    plain: bool = False

    @classmethod
    def either(cls, evaluate: Evaluate, terms: "list[Term]") -> "Term":
        """A term that gives the value of one of `terms`."""
        return cls(
            evaluate,
            terms[0].kinds.union(*(term.kinds for term in terms)),
            trusted=all(term.trusted for term in terms),
            origins=tuple(path for term in terms for path in term.origins),
            holds_time=any(term.holds_time for term in terms),
        )
