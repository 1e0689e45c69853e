"""The closure of each operator, and the mistakes that its operands' kinds already show."""

import operator
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING

from flows.language.expressions import arithmetic, tree
from flows.language.expressions.comparison import ORDERED, Search, cannot_compare, equal, member, ordered
from flows.language.expressions.compiled import Evaluate, Term
from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import (
    BOOLEAN,
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    TEMPORAL,
    TEXT,
    UNKNOWN,
    Kinds,
    kind_of,
    may_be,
)
from flows.language.expressions.values import is_null
from flows.language.token import Token
from flows.message.values import Value
from flows.message.xml import Nodes

if TYPE_CHECKING:
    from flows.language.expressions.builder import Builder

_ARITHMETIC: dict[str, Callable[[Value, Value], Value]] = {
    "+": arithmetic.add,
    "-": arithmetic.subtract,
    "*": arithmetic.multiply,
    "/": arithmetic.divide,
    "%": arithmetic.remainder,
}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ADDABLE = NUMBER | TEXT | LIST
# Pairs of types that Python compares as we do.
_PLAIN = frozenset({(str, str), (int, int), (int, Decimal), (Decimal, int), (Decimal, Decimal)})


def build_unary(builder: "Builder", node: tree.Unary) -> Term:
    if node.operator == "(":
        return builder.term(node.operand)
    if node.operator == "not":
        guard = builder.guard(node.operand)
        return Term(lambda token: not guard(token), BOOLEAN)
    operand = builder.term(node.operand)
    builder.require(node.operand, operand, NUMBER)
    if operand.constant and operand.kinds == NUMBER:
        return builder.constant(builder.convert_now(node, operand, arithmetic.negate))
    return Term(builder.converted(node, operand.evaluate, arithmetic.negate), NUMBER)


def build_chain(builder: "Builder", node: tree.Chain) -> Term:
    sign = node.operators[0]
    if sign in ("and", "or"):
        return Term(_logic([builder.guard(operand) for operand in node.operands], stop=sign == "or"), BOOLEAN)
    before = len(builder.mistakes)
    terms = [builder.term(operand) for operand in node.operands]
    if len(builder.mistakes) > before:
        # The kinds of operands that were misread would only add mistakes that mislead.
        return Term(terms[0].evaluate, trusted=True)
    if sign == "??":
        return _fallback(terms)
    if sign in _ARITHMETIC:
        return _calculation(builder, node, terms)
    if sign in _COMPARISONS:
        return Term(_comparison(builder, node, *terms), BOOLEAN)
    return Term(_membership(builder, node, *terms), BOOLEAN)


def _logic(guards: list[Evaluate], stop: bool) -> Evaluate:
    def evaluate(token: Token) -> bool:
        for guard in guards:
            if guard(token) is stop:
                return stop
        return not stop

    return evaluate


def _fallback(terms: list[Term]) -> Term:
    *tries, last = [term.evaluate for term in terms]

    def evaluate(token: Token) -> Value:
        for attempt in tries:
            value = attempt(token)
            if value is not None and (type(value) is not Nodes or not is_null(value)):
                return value
        return last(token)

    either = Term.either(evaluate, terms)
    return either._replace(kinds=either.kinds - NULL | terms[-1].kinds)


def _calculation(builder: "Builder", node: tree.Chain, terms: list[Term]) -> Term:
    kinds = terms[0].kinds
    for place, sign in enumerate(node.operators):
        left, right = kinds, terms[place + 1].kinds
        if sign != "+":
            builder.require(node.operands[place], terms[place]._replace(kinds=left), NUMBER)
            builder.require(node.operands[place + 1], terms[place + 1], NUMBER)
            kinds = NUMBER
        elif not (kinds := _known(left, _ADDABLE) & _known(right, _ADDABLE)):
            builder.mistake(node.operands[place + 1], arithmetic.cannot_add(left, right))
            kinds = UNKNOWN
    first = terms[0].evaluate
    rest = [(_ARITHMETIC[sign], term.evaluate) for sign, term in zip(node.operators, terms[1:], strict=True)]
    source = builder.source(node)

    def evaluate(token: Token) -> Value:
        value = first(token)
        try:
            for calculate, operand in rest:
                value = calculate(value, operand(token))
        except Unfit as unfit:
            raise unfit.at(source) from None
        return value

    only, second = rest[0]

    def evaluate_pair(token: Token) -> Value:
        value = first(token)
        try:
            return only(value, second(token))
        except Unfit as unfit:
            raise unfit.at(source) from None

    return Term(
        evaluate_pair if len(rest) == 1 else evaluate,
        UNKNOWN if kinds == _ADDABLE else kinds,
        trusted=all(term.trusted for term in terms),
        plain=not may_be(kinds, LIST),
    )


def _known(kinds: Kinds, possible: Kinds) -> Kinds:
    return possible if kinds >= UNKNOWN else kinds & possible


def _check_comparable(builder: "Builder", node: tree.Node, left: Kinds, right: Kinds) -> None:
    with_iso_text = (left & TEMPORAL and right & TEXT) or (left & TEXT and right & TEMPORAL)
    if NULL not in (left, right) and not may_be(left - NULL, right - NULL) and not with_iso_text:
        builder.mistake(node, cannot_compare(left - NULL, right - NULL))


def _comparison(builder: "Builder", node: tree.Chain, left_term: Term, right_term: Term) -> Evaluate:
    sign = node.operators[0]
    first, second = left_term.evaluate, right_term.evaluate
    compare, zone, source = _COMPARISONS[sign], builder.zone, builder.source(node)
    is_equality = sign in ("==", "!=")
    _check_comparable(builder, node, left_term.kinds, right_term.kinds)
    if not is_equality:
        builder.require(node.operands[0], left_term, ORDERED)
        builder.require(node.operands[1], right_term, ORDERED)
    elif right_term.constant and right_term.kinds == NULL:
        if sign == "==":
            return lambda token: is_null(first(token))
        return lambda token: (value := first(token)) is not None and (type(value) is not Nodes or not is_null(value))

    def evaluate(token: Token) -> Value:
        left, right = first(token), second(token)
        if (type(left), type(right)) in _PLAIN:
            return compare(left, right)
        try:
            return compare(equal(left, right, zone), True) if is_equality else compare(*ordered(left, right, zone))
        except Unfit as unfit:
            raise unfit.at(source) from None

    return evaluate


def _membership(builder: "Builder", node: tree.Chain, item_term: Term, whole_term: Term) -> Evaluate:
    item, whole = item_term.evaluate, whole_term.evaluate
    wanted, zone, source = node.operators[0] == "in", builder.zone, builder.source(node)
    builder.require(node.operands[1], whole_term, LIST | OBJECT | TEXT)
    if whole_term.constant and whole_term.kinds == LIST and whole_term.value:
        _check_comparable(builder, node, item_term.kinds, NULL.union(*map(kind_of, whole_term.value)))

    def evaluate(token: Token) -> bool:
        try:
            return member(item(token), whole(token), zone) is wanted
        except Unfit as unfit:
            raise unfit.at(source) from None

    def in_a_loop(token: Token) -> bool:
        search = token.arguments[slot] = token.arguments[slot] or Search()
        try:
            return search.finds(item(token), whole(token), zone) is wanted
        except Unfit as unfit:
            raise unfit.at(source) from None

    if not builder.parameters:
        return evaluate
    builder.searches += 1
    slot = -builder.searches
    return in_a_loop
