"""Reading a path. It sees keys, items and XML nodes, and nothing of Python's."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from flows.language.expressions.compiled import Evaluate
from flows.language.expressions.errors import ExpressionError, Unfit
from flows.language.expressions.kinds import (
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    TEXT,
    UNKNOWN,
    Kinds,
    advice,
    described,
    kind_of,
)
from flows.language.expressions.values import NodeList, is_number, items, marked, single
from flows.language.token import Headers, Token
from flows.message.values import Value
from flows.message.xml import Nodes

Key = str | int
# None stands for `[*]`, and a function for a computed key.
Step = Key | Evaluate | None


def _query(token: Token) -> Value:
    try:
        return token.request.query
    except UnicodeDecodeError:
        raise ExpressionError("`query`: the query string has a %-escape that is not UTF-8") from None


ROOTS: dict[str, Evaluate] = {
    "$": attrgetter("body.value"),
    "assigns": attrgetter("assigns"),
    "headers": attrgetter("request.headers"),
    "query": _query,
    "params": attrgetter("request.params"),
    "response": lambda token: token.response and token.response.value,
    "ctx": attrgetter("ctx"),
    "delivery": attrgetter("delivery"),
    "error": attrgetter("error"),
    "correlation": attrgetter("correlation"),
}
FIELDS: dict[str, dict[str, Kinds]] = {
    "response": {"status": NUMBER | NULL, "headers": OBJECT | NULL},
    "delivery": {
        **dict.fromkeys(["id", "door", "tenant", "flow"], TEXT),
        "attempt": NUMBER,
        **dict.fromkeys(["version", "file", "row", "due"], UNKNOWN),
    },
    "error": {
        **dict.fromkeys(["kind", "message", "step"], TEXT | NULL),
        "fault": OBJECT | NULL,
        "status": NUMBER | NULL,
        "body": UNKNOWN,
        "failures": LIST | NULL,
    },
    "correlation": {"key": TEXT | NULL, "state": UNKNOWN},
}


def step_into(value: Value, key: Key | None) -> Value:
    if isinstance(value, dict):
        return value.get(key) if type(key) is str else None
    if type(key) is int:
        if type(value) is Nodes:
            return value.at(key)
        return value[key] if isinstance(value, list) and -len(value) <= key < len(value) else None
    if key is None:
        return None
    if type(value) is Nodes:
        return value.child(str(key))
    return _from_each(value, key) if type(value) is NodeList else None


def _from_each(values: list[Value], key: Key | None) -> list[Value]:
    """One step from each value. As in XPath, a step from an XML node adds as many items as it finds."""
    found = []
    for value in values:
        result = step_into(value, key)
        if type(value) is not Nodes:
            found.append(result)
        elif result is not None:
            found += result.items()
    return marked(found)


def _walk(value: Value, keys: Sequence[Key]) -> Value:
    for key in keys:
        value = step_into(value, key)
    return value


def fixed_path(base: Evaluate, keys: Sequence[Key]) -> Evaluate:
    """Short paths through objects are most of all expressions, so they try plain subscripts first."""
    if len(keys) > 3 or not all(type(key) is str for key in keys):
        return lambda token: _walk(base(token), keys)
    first, second, third = [*keys, "", ""][:3]

    def one(token: Token) -> Value:
        value = base(token)
        return value.get(first) if type(value) is dict else step_into(value, first)

    def two(token: Token) -> Value:
        value = base(token)
        if type(value) is dict and type(inner := value.get(first)) is dict:
            return inner.get(second)
        return _walk(value, keys)

    def three(token: Token) -> Value:
        value = base(token)
        if type(value) is dict and type(inner := value.get(first)) is dict and type(inner := inner.get(second)) is dict:
            return inner.get(third)
        return _walk(value, keys)

    return (one, two, three)[len(keys) - 1]


def field_of_parameter(slot: int, key: str) -> Evaluate:
    """`line.sku` in `line => …`, which runs once for each item of a list."""

    def evaluate(token: Token) -> Value:
        value = token.arguments[slot]
        return value.get(key) if type(value) is dict else step_into(value, key)

    return evaluate


def _as_key(key: Value, value: Value) -> Key | None:
    key = single(key)
    if key is None or (type(key) is str and not isinstance(value, list)):
        return key
    if isinstance(value, dict):
        raise Unfit(f"an object's key is text, found {described(key)}{advice(kind_of(key), TEXT)}")
    if is_number(key) and -(2**63) < key < 2**63 and key == int(key):
        return int(key)
    if type(key) is str and type(value) is NodeList:
        return key
    raise Unfit(f"an index is a whole number, found {described(key)}{advice(kind_of(key), NUMBER)}")


def varying_path(base: Evaluate, steps: Sequence[Step], source: str, *, is_query: bool) -> Callable[[Token], Value]:
    """A path with `[*]` or a computed key. With `[*]`, a header or a query field gives each time that it came."""

    def evaluate(token: Token) -> Value:
        value = base(token)
        spread = False
        parent: Value = None
        key: Key | None = None
        try:
            for step in steps:
                if step is not None:
                    parent = value
                    sample = next(iter(value), None) if spread else value
                    key = _as_key(step(token), sample) if callable(step) else step
                    value = _from_each(value, key) if spread else step_into(value, key)
                    continue
                if spread:
                    value = marked([item for each in value for item in items(each)])
                elif type(value) is str and type(parent) is Headers:
                    value = parent.lines(str(key))
                else:
                    value = [value] if is_query and type(value) is str else items(value)
                spread = True
        except Unfit as unfit:
            raise unfit.at(source) from None
        return value

    return evaluate
