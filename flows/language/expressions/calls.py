"""The closure of a call, made from the function's declaration."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from flows.language.expressions import tree
from flows.language.expressions.compiled import CallUse, Evaluate, Term
from flows.language.expressions.errors import ExpressionError, Unfit, suggestion
from flows.language.expressions.kinds import LIST, NULL, OBJECT, TEMPORAL, kind_of, may_be
from flows.language.expressions.limits import visit
from flows.language.expressions.values import is_null, settle
from flows.language.functions.declaration import MAPPER, Each, Function, Parameter, Setting
from flows.language.functions.table import FUNCTIONS
from flows.language.token import Token
from flows.message.values import Value

if TYPE_CHECKING:
    from flows.language.expressions.builder import Builder

_OTHER_NAMES = {
    "length": "len",
    "count": "len",
    "size": "len",
    "str": "string",
    "int": "integer",
    "float": "number",
    "decimal": "number",
    "uppercase": "upper",
    "lowercase": "lower",
    "strip": "trim",
    "sort": "sort_by",
    "distinct": "unique",
    "today": "date",
}


def build_call(builder: "Builder", node: tree.Call) -> Term:
    callee = node.callee
    name = builder.source(callee)
    use = CallUse(name, builder.shift + callee.start, builder.shift + callee.end)
    builder.calls.append(use)
    if name in builder.context.filters:
        return _filter_call(builder, node, name)
    if name not in FUNCTIONS:
        return builder.mistake(callee, _unknown(builder, callee, name))
    function = FUNCTIONS[name]
    if not function.takes(len(node.arguments)):
        return builder.mistake(node, _wrong_count(function.signature, len(node.arguments)))
    if function.effect:
        builder.effects.setdefault(function.effect, builder.shift + node.start)
    terms = [
        _argument(builder, function, place, argument, function.parameter(place))
        for place, argument in enumerate(node.arguments)
    ]
    call = (
        partial(function.call, Setting(builder.zone, builder.context.namespaces)) if function.local else function.call
    )
    varies = _varies(function, terms)
    if varies:
        builder.varying_calls.append(use)
    arguments = [term.evaluate for term in terms]
    if function.reads_token:
        arguments.insert(0, lambda token: token)
    nullable = bool(terms) and function.parameters[0].nullable
    kinds = function.gives
    times = any(term.holds_time or term.kinds & TEMPORAL for term in terms) and function.hands_on
    if nullable and may_be(terms[0].kinds, NULL):
        kinds |= kind_of(function.for_null)
    evaluate = _invocation(
        call, arguments, builder.source(node), int(function.reads_token) if nullable else None, function.for_null
    )
    trusted = not varies and all(term.trusted for term in terms)
    plain = not function.hands_on and not may_be(kinds, LIST | OBJECT)
    return Term(evaluate, kinds, trusted=trusted, holds_time=times, plain=plain)


def _varies(function: Function, terms: list[Term]) -> bool:
    """Whether the result depends on more than the arguments. With a day among them, it has no use for today."""
    has_day = any(
        function.parameter(place).kinds >= TEMPORAL and term.kinds != NULL for place, term in enumerate(terms)
    )
    return bool(function.effect) or (function.reads_token and not has_day)


def _wrong_count(signature: str, count: int) -> str:
    return f"found {count} argument{'' if count == 1 else 's'}, expected `{signature}`"


def _unknown(builder: "Builder", callee: tree.Node, name: str) -> str:
    method = callee.steps[-1] if isinstance(callee, tree.Path) else None
    if isinstance(method, str) and method in FUNCTIONS:
        return f"a function is not called with a dot; write `{FUNCTIONS[method].signature}`"
    hint = suggestion(_OTHER_NAMES.get(name.lower(), name), [*FUNCTIONS, *builder.context.filters])
    return f"unknown function `{name}`{hint}"


def _argument(builder: "Builder", function: Function, place: int, node: tree.Node, parameter: Parameter) -> Term:
    if parameter.is_lambda:
        if not isinstance(node, tree.Lambda) or len(node.parameters) > 2:
            return builder.mistake(node, f"expected `x => …` or `(x, index) => …`, as in `{function.example}`")
        return _lambda(builder, node, parameter)
    term = builder.term(node)
    if parameter.skippable and term.constant and term.value is None:
        return term
    passes_null = place == 0 and parameter.nullable
    before = len(builder.mistakes)
    if parameter.is_written:
        builder.require_no_time(node, term)
    if len(builder.mistakes) == before:
        builder.require(node, term, parameter.kinds | NULL if passes_null else parameter.kinds)
    convert = _or_null(parameter.convert) if passes_null else parameter.convert
    if term.constant and len(builder.mistakes) == before:
        value = builder.convert_now(node, term, convert)
        return term._replace(evaluate=lambda token: value)
    return term._replace(evaluate=builder.converted(node, term.evaluate, convert, parameter.fits))


def _or_null(convert: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda value: None if is_null(value) else convert(value)


def _lambda(builder: "Builder", node: tree.Lambda, parameter: Parameter) -> Term:
    with builder.binding([*node.parameters, ""][:2]) as slot:
        term = builder.term(node.body)
    builder.require(node.body, term, parameter.kinds)
    body = term.evaluate
    if parameter is not MAPPER:
        body = builder.converted(node.body, body, parameter.convert, parameter.fits)

    counts = len(node.parameters) > 1

    def bind(token: Token) -> Each:
        def each(values: list[Value]) -> Iterator[Value]:
            visit(token, len(values))
            arguments = token.arguments
            if counts:
                for arguments[slot + 1], arguments[slot] in enumerate(values):
                    yield body(token)
            else:
                for arguments[slot] in values:
                    yield body(token)

        return each

    # Only a mapping hands its results on; a key or a test is used up.
    return Term(bind, holds_time=parameter is MAPPER and (term.holds_time or bool(term.kinds & TEMPORAL)))


def _invocation(
    call: Callable[..., Value], arguments: list[Evaluate], source: str, nullable: int | None, for_null: Value
) -> Evaluate:
    """If the argument at `nullable` is null, the result is `for_null` and the function is not called."""

    def with_one(token: Token) -> Value:
        value = first(token)
        if value is None and nullable == 0:
            return for_null
        try:
            return call(value)
        except Unfit as unfit:
            raise unfit.at(source) from None

    def with_any(token: Token) -> Value:
        values = [argument(token) for argument in arguments]
        if nullable is not None and values[nullable] is None:
            return for_null
        try:
            return call(*values)
        except Unfit as unfit:
            raise unfit.at(source) from None

    if len(arguments) != 1:
        return with_any
    first = arguments[0]
    return with_one


def _filter_call(builder: "Builder", node: tree.Call, name: str) -> Term:
    call, source = builder.context.filters[name], builder.source(node)
    parameters = getattr(call, "parameters", None)
    if parameters is not None and len(parameters) != len(node.arguments):
        return builder.mistake(node, _wrong_count(f"{name}({', '.join(parameters)})", len(node.arguments)))
    arguments = [builder.converted(each, builder.term(each).evaluate, settle) for each in node.arguments]

    def evaluate(token: Token) -> Value:
        values = [argument(token) for argument in arguments]
        try:
            return call(*values)
        except ExpressionError as error:
            raise ExpressionError(f"`{source}`: {error}") from None

    return Term(evaluate)
