"""The rules by which values become one item, many items, plain data or text.

Each function raises Unfit, an ExpressionError, for a value that it cannot use.
"""

from datetime import date
from decimal import Decimal

from flows.language.expressions.errors import Unfit, UnfitNull
from flows.language.expressions.kinds import described
from flows.message.errors import MessageError
from flows.message.values import Value, number_text
from flows.message.xml import Nodes

RAW_TIME = "a date or an instant is not written into text as it is; use date_format()"


class NodeList(list[Value]):
    """A list with XML nodes in it. The mark saves searching every other list for them."""

    __slots__ = ()


class NodeObject(dict[str, Value]):
    """An object with XML nodes in it."""

    __slots__ = ()


UNSETTLED = frozenset({Nodes, NodeList, NodeObject})


def marked(values: list[Value]) -> list[Value]:
    return values if UNSETTLED.isdisjoint(map(type, values)) else NodeList(values)


def marked_object(fields: dict[str, Value]) -> dict[str, Value]:
    return fields if UNSETTLED.isdisjoint(map(type, fields.values())) else NodeObject(fields)


def single(value: Value) -> Value:
    """One XML node gives its text, and none gives null. Any other value is itself."""
    if type(value) is not Nodes:
        return value
    try:
        return value.scalar()
    except MessageError as error:
        raise Unfit(str(error)) from error


def settle(value: Value) -> Value:
    """The result of an expression as plain data, with no XML nodes left in it."""
    if type(value) is NodeList:
        return [settle(item) for item in value]
    if type(value) is NodeObject:
        return {key: settle(item) for key, item in value.items()}
    return single(value)


def items(value: Value) -> list[Value]:
    """What a loop runs over: a list's items, each XML node, or nothing for null."""
    if isinstance(value, list):
        return value
    if type(value) is Nodes:
        return NodeList(value.items())
    if value is None:
        return []
    hint = "; use values() or keys(), or put it in [ ] to make one item" if isinstance(value, dict) else ""
    raise Unfit(f"expected a list, found {described(value)}{hint}")


def is_null(value: Value) -> bool:
    """Null, no XML node, or one that is marked `xsi:nil`."""
    if type(value) is not Nodes:
        return value is None
    return len(value) <= 1 and not value.is_tree and value.scalar() is None


def is_number(value: Value) -> bool:
    return type(value) is int or isinstance(value, Decimal)


def as_boolean(value: Value) -> bool:
    if value is True or value is False:
        return value
    value = single(value)
    hint = "give it a default with `?? false`" if value is None else "compare it with something"
    raise Unfit(f"expected true or false, found {described(value)}; {hint}")


def as_text(value: Value) -> str:
    """A value as a template writes it."""
    value = single(value)
    if type(value) is str:
        return value
    if is_number(value):
        return number_text(value)
    if type(value) is bool:
        return "true" if value else "false"
    if value is None:
        raise UnfitNull('null cannot be written into text; if it may be missing, add `?? ""`')
    if isinstance(value, date):
        raise Unfit(RAW_TIME)
    hint = "base64()" if isinstance(value, bytes) else "json() or join()"
    raise Unfit(f"{described(value)} cannot be written into text; use {hint}")
