"""Turns trees into closures, and gathers what they use and what is wrong with them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, tzinfo
from itertools import takewhile

from flows.language.expressions import tree
from flows.language.expressions.calls import build_call
from flows.language.expressions.compiled import CallUse, Compiled, Context, Evaluate, PathUse, Term
from flows.language.expressions.containers import build_list, build_object
from flows.language.expressions.errors import ExpressionError, Malformed, Mistake, Unfit, excerpt, suggestion
from flows.language.expressions.kinds import (
    BOOLEAN,
    BYTES,
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    TEMPORAL,
    TEXT,
    UNKNOWN,
    Kinds,
    advice,
    kind_of,
    may_be,
    named,
)
from flows.language.expressions.moments import zone_named
from flows.language.expressions.operators import build_chain, build_unary
from flows.language.expressions.paths import FIELDS, ROOTS, field_of_parameter, fixed_path, varying_path
from flows.language.expressions.syntax import parse
from flows.language.expressions.values import RAW_TIME, as_boolean, marked_object
from flows.language.token import Token
from flows.message.values import Value

MAX_MISTAKES = 100
_OTHER_LANGUAGES = {"none": "null", "nil": "null", "undefined": "null", "this": "$", "payload": "$", "body": "$"}
_LOOP_FIELDS = {"index": NUMBER, "first": BOOLEAN, "last": BOOLEAN}


class Builder:
    """Compiles the expressions of one text. `read` picks the part of it that the offsets of later nodes count from."""

    def __init__(self, text: str, context: Context) -> None:
        self.text = text
        self.context = context
        self.shift = 0
        self.mistakes: list[Mistake] = []
        self.paths: list[PathUse] = []
        self.written: list[PathUse] = []
        self.calls: list[CallUse] = []
        self.varying_calls: list[CallUse] = []
        self.effects: dict[str, int] = {}
        # The parameters in scope, each at its index in `token.arguments`.
        self.parameters: list[str] = []
        self.slots = 0
        # Each `in` within a loop keeps its Search at the end of `token.arguments`.
        self.searches = 0
        try:
            self.zone: tzinfo = zone_named(context.timezone)
        except Unfit:
            # Whoever declares the zone reports it, once, and not every expression.
            self.zone = UTC

    def read(self, start: int, end: int) -> tree.Node:
        """The tree of a part of the text. One with a syntax error stands as a value of unknown kind."""
        self.shift = start
        try:
            return parse(self.text[start:end])
        except Malformed as malformed:
            mistake = malformed.mistake
            self.mistake(tree.Node(mistake.offset, mistake.end or mistake.offset, 0), mistake.message)
            return tree.Node(0, end - start, 0)

    def finish(self, evaluate: Evaluate, kinds: Kinds) -> Compiled:
        if self.mistakes:
            evaluate = _refusal(self.mistakes[0].message)
        elif self.slots:
            evaluate = _with_arguments(evaluate, self.slots + self.searches)
        constant = not (self.paths or self.varying_calls or self.slots or self.mistakes)
        self.mistakes.sort(key=lambda mistake: mistake.offset)
        return Compiled(evaluate, self.mistakes, self.paths, self.calls, self.effects, constant, kinds, self.written)

    def source(self, node: tree.Node) -> str:
        return excerpt(self.text, self.shift + node.start, self.shift + node.end)

    def mistake(self, node: tree.Node, message: str) -> Term:
        if len(self.mistakes) < MAX_MISTAKES:
            self.mistakes.append(Mistake(self.shift + node.start, message, self.shift + node.end))
        return Term(_refusal(message), trusted=True)

    def require(self, node: tree.Node, term: Term, wanted: Kinds) -> None:
        if not may_be(term.kinds, wanted):
            found = f"`{self.source(node)}` is {named(term.kinds)}"
            self.mistake(node, f"expected {named(wanted)}, but {found}{advice(term.kinds, wanted)}")

    def require_no_time(self, node: tree.Node, term: Term) -> None:
        self.written += term.origins
        if term.kinds & TEMPORAL or term.holds_time:
            self.mistake(node, f"`{self.source(node)}`: {RAW_TIME}")

    def require_writable(self, node: tree.Node, term: Term) -> None:
        self.require_no_time(node, term)
        if term.kinds == NULL or term.kinds - NULL <= LIST | OBJECT | BYTES:
            hint = "" if term.kinds == NULL else "; use json() or join()"
            self.mistake(node, f"`{self.source(node)}` is {named(term.kinds)}, which cannot be written into text{hint}")

    def constant(self, value: Value) -> Term:
        return Term(lambda token: value, kind_of(value), constant=True, value=value, trusted=True)

    def convert_now(self, node: tree.Node, term: Term, convert: Callable[[Value], Value]) -> Value:
        try:
            return convert(term.value)
        except Unfit as unfit:
            self.mistake(node, str(unfit.at(self.source(node))))
            return None

    def converted(
        self, node: tree.Node, evaluate: Evaluate, convert: Callable[[Value], Value], fits: type | None = None
    ) -> Evaluate:
        """`convert` applied to each value of a node, unless its type is `fits` already."""
        source = self.source(node)

        def evaluate_and_convert(token: Token) -> Value:
            value = evaluate(token)
            if type(value) is fits:
                return value
            try:
                return convert(value)
            except Unfit as unfit:
                raise unfit.at(source) from None

        return evaluate_and_convert

    def guard(self, node: tree.Node) -> Evaluate:
        term = self.term(node)
        if not may_be(term.kinds, BOOLEAN):
            self.mistake(node, f"expected true or false, but `{self.source(node)}` is {named(term.kinds)}")
        return term.evaluate if term.kinds == BOOLEAN else self.converted(node, term.evaluate, as_boolean, bool)

    @contextmanager
    def binding(self, names: list[str]) -> Iterator[int]:
        """Brings parameters into scope, and gives the slot of the first."""
        first = len(self.parameters)
        self.parameters += names
        self.slots = max(self.slots, len(self.parameters))
        yield first
        del self.parameters[first:]

    def term(self, node: tree.Node) -> Term:
        if len(self.mistakes) >= MAX_MISTAKES:
            return self.mistake(node, "there are too many mistakes to tell")
        match node:
            case tree.Path():
                return self._path(node, node.base, node.steps)
            case tree.Constant():
                return self.constant(node.value)
            case tree.Name():
                return self._path(node, node, [])
            case tree.Chain():
                return build_chain(self, node)
            case tree.Call():
                return build_call(self, node)
            case tree.ObjectOf():
                return build_object(self, node)
            case tree.ListOf():
                return build_list(self, node)
            case tree.Unary():
                return build_unary(self, node)
            case tree.Choice():
                return self._choice(node)
            case tree.Lambda():
                return self.mistake(node, "`x => …` can only be the argument of a function that takes one, such as map")
        return Term(_refusal("it has a syntax error"), trusted=True)

    def _choice(self, node: tree.Choice) -> Term:
        condition = self.guard(node.condition)
        branches = [self.term(node.then), self.term(node.otherwise)]
        then, otherwise = (branch.evaluate for branch in branches)
        return Term.either(lambda token: then(token) if condition(token) else otherwise(token), branches)

    def _path(self, node: tree.Node, base: tree.Node, steps: list[str | int | tree.Node | None]) -> Term:
        keys = tuple(takewhile(lambda step: isinstance(step, str | int), steps))
        fixed = len(keys) == len(steps)
        name = base.name if isinstance(base, tree.Name) else ""
        term = self._named(node, base, name, keys) if name else self.term(base)._replace(kinds=UNKNOWN)  # type: ignore[arg-type]
        if not steps and term.evaluate is ROOTS["assigns"]:
            # Later steps change the assigns, and a value must not change with them.
            return Term(lambda token: marked_object(token.assigns.copy()), OBJECT)
        if name and name in self.parameters and len(steps) == 1 and isinstance(steps[0], str):
            return term._replace(evaluate=field_of_parameter(self._slot(name), steps[0]))
        if fixed:
            evaluate = fixed_path(term.evaluate, keys) if keys else term.evaluate  # type: ignore[arg-type]
            return Term(evaluate, term.kinds, trusted=term.trusted, origins=term.origins if name else ())
        compiled = [self.term(step).evaluate if isinstance(step, tree.Node) else step for step in steps]
        evaluate = varying_path(term.evaluate, compiled, self.source(node), is_query=term.evaluate is ROOTS["query"])
        return Term(evaluate, LIST if None in compiled else UNKNOWN)

    def _named(self, node: tree.Node, base: tree.Node, name: str, keys: tuple[str | int, ...]) -> Term:
        """The closure of a path's root, with what is known of the whole path."""
        if name in self.parameters:
            slot = self._slot(name)
            kinds = self._field(node, name, keys, _LOOP_FIELDS) if name == "loop" else UNKNOWN
            return Term(lambda token: token.arguments[slot], kinds)
        if name not in ROOTS and name not in self.context.locals:
            return self.mistake(base, self._unknown(base, name))
        path = PathUse(name, keys, self.shift + node.start, self.shift + node.end)
        self.paths.append(path)
        if name in self.context.locals:
            return Term(lambda token: token.locals.get(name), trusted=name in self.context.trusted, origins=(path,))
        if name in FIELDS:
            kinds = self._field(node, name, keys, FIELDS[name])
        elif name in ("ctx", "headers", "params") and len(keys) == 1:
            kinds = TEXT | NULL
        else:
            kinds = UNKNOWN
        return Term(ROOTS[name], kinds, trusted=name == "ctx" and bool(keys), origins=(path,))

    def _slot(self, parameter: str) -> int:
        return len(self.parameters) - 1 - self.parameters[::-1].index(parameter)

    def _field(self, node: tree.Node, name: str, keys: tuple[str | int, ...], fields: dict[str, Kinds]) -> Kinds:
        if keys and keys[0] not in fields:
            key = excerpt(str(keys[0]))
            self.mistake(node, f"`{name}` has no `{key}`{suggestion(key, fields) or '; it has ' + ', '.join(fields)}")
        return fields.get(str(keys[0]), UNKNOWN) if len(keys) == 1 else UNKNOWN

    def _unknown(self, node: tree.Node, name: str) -> str:
        start, shown = self.shift + node.start, excerpt(name)
        if before := re.search(r"\.(\w[\w-]*-)$", self.text[max(start - 60, 0) : start]):
            hint = f'; a key with a hyphen is read as `["{before[1]}{shown}"]`'
        elif name.lower() in _OTHER_LANGUAGES:
            hint = f"; did you mean `{_OTHER_LANGUAGES[name.lower()]}`?"
        else:
            hint = suggestion(name, [*ROOTS, *self.context.locals, *self.parameters, "true", "false", "null"])
        return f"unknown name `{shown}`" + (hint or f"; a field of the message is `$.{shown}`, and text goes in quotes")


def _refusal(message: str) -> Evaluate:
    def evaluate(token: Token) -> Value:
        raise ExpressionError(message)

    return evaluate


def _with_arguments(evaluate: Evaluate, slots: int) -> Evaluate:
    def evaluate_with_arguments(token: Token) -> Value:
        token.arguments = [None] * slots
        token.visits = 0
        return evaluate(token)

    return evaluate_with_arguments
