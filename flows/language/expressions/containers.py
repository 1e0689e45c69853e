"""The closures of list and object literals. They give plain data: an XML node in one becomes its text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flows.language.expressions import tree
from flows.language.expressions.compiled import Term
from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import LIST, OBJECT, TEMPORAL
from flows.language.expressions.values import UNSETTLED, as_text, settle
from flows.language.token import Token
from flows.message.values import Value

if TYPE_CHECKING:
    from flows.language.expressions.builder import Builder


def settled(value: Value, source: str) -> Value:
    try:
        return settle(value)
    except Unfit as unfit:
        raise unfit.at(source) from None


def _holds_time(terms: Sequence[Term]) -> bool:
    return any(term.holds_time or term.kinds & TEMPORAL for term in terms)


def build_list(builder: "Builder", node: tree.ListOf) -> Term:
    terms = [builder.term(item) for item in node.items]
    if all(term.constant for term in terms):
        return builder.constant([term.value for term in terms])
    items = [(term.evaluate, builder.source(item)) for term, item in zip(terms, node.items, strict=True)]
    return Term(
        lambda token: [settled(item(token), source) for item, source in items],
        LIST,
        holds_time=_holds_time(terms),
        plain=True,
    )


def build_object(builder: "Builder", node: tree.ObjectOf) -> Term:
    keys = [builder.term(key) for key, _ in node.fields]
    terms = [builder.term(value) for _, value in node.fields]
    seen = set()
    for (key_node, _), key in zip(node.fields, keys, strict=True):
        if key.constant and type(key.value) is str:
            if key.value in seen:
                builder.mistake(key_node, f"the key `{builder.source(key_node)}` is repeated")
            seen.add(key.value)
        else:
            builder.require_writable(key_node, key)
    fixed = len(seen) == len(keys)
    if fixed and all(term.constant for term in terms):
        return builder.constant({key.value: term.value for key, term in zip(keys, terms, strict=True)})
    fields = [
        (
            key.value if fixed else builder.converted(key_node, key.evaluate, as_text, str),
            term.evaluate,
            builder.source(value),
        )
        for key, term, (key_node, value) in zip(keys, terms, node.fields, strict=True)
    ]

    def with_fixed_keys(token: Token) -> Value:
        result = {}
        for key, field, source in fields:
            value = field(token)
            result[key] = settled(value, source) if type(value) in UNSETTLED else value
        return result

    def with_computed_keys(token: Token) -> Value:
        return {key(token): settled(field(token), source) for key, field, source in fields}

    return Term(with_fixed_keys if fixed else with_computed_keys, OBJECT, holds_time=_holds_time(terms), plain=True)
