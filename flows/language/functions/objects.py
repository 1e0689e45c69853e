"""Functions on objects."""

from flows.language.expressions import kinds
from flows.language.expressions.values import marked, marked_object
from flows.language.functions.declaration import FIELDS, OBJECT, TEXT, Function, Parameter
from flows.language.token import Headers
from flows.message.values import Value


def _objects(value: Value) -> list[Value]:
    return [OBJECT.convert(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


def _names(value: Value) -> list[str]:
    return [TEXT.convert(item) for item in (value if isinstance(value, list) else [value])]


def _merge(*groups: list[dict[str, Value]]) -> dict[str, Value]:
    return marked_object({key: value for group in groups for fields in group for key, value in fields.items()})


def _pick(fields: dict[str, Value], *groups: list[str]) -> dict[str, Value]:
    return marked_object({name: fields.get(name) for names in groups for name in names if name in fields})


def _omit(fields: dict[str, Value], *groups: list[str]) -> dict[str, Value]:
    # Header names ignore case, and are held in lower case.
    unwanted = {name.lower() if isinstance(fields, Headers) else name for names in groups for name in names}
    return marked_object({name: value for name, value in fields.items() if name not in unwanted})


_NAMES = Parameter(kinds.TEXT | kinds.LIST, _names)

# fmt: off
OBJECT_FUNCTIONS = [
    Function(
        "keys(object)", "The keys, in their order. Null has none.",
        "keys({a: 1, b: 2})", '["a", "b"]',
        list, (FIELDS,), kinds.LIST,
    ),
    Function(
        "values(object)", "The values, in the order of their keys. Null has none.",
        "values({a: 1, b: 2})", "[1, 2]",
        lambda fields: marked(list(fields.values())), (FIELDS,), kinds.LIST,
    ),
    Function(
        "merge(object, …)",
        "One object from several, or from a list of them. A later value replaces an earlier one. Null is skipped.",
        "merge({a: 1, b: 2}, {b: 3})", "{a: 1, b: 3}",
        _merge, (Parameter(kinds.OBJECT | kinds.LIST | kinds.NULL, _objects, nullable=False),), kinds.OBJECT,
    ),
    Function(
        "pick(object, key, …)", "The object with only these keys, which may also come as a list.",
        'pick({a: 1, b: 2, c: 3}, "a", "c")', "{a: 1, c: 3}",
        _pick, (OBJECT, _NAMES), kinds.OBJECT,
    ),
    Function(
        "omit(object, key, …)", "The object without these keys, which may also come as a list.",
        'omit({a: 1, b: 2}, ["b"])', "{a: 1}",
        _omit, (OBJECT, _NAMES), kinds.OBJECT,
    ),
]
# fmt: on
