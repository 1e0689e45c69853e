"""Functions on lists. For each of them, XML nodes are 0, 1 or more items, and null is none."""

from collections.abc import Hashable, Iterator
from itertools import compress

from flows.language.expressions import kinds
from flows.language.expressions.comparison import identity, sortable
from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import described
from flows.language.expressions.limits import MAX_VISITS
from flows.language.expressions.values import as_boolean, as_text, items, marked, marked_object
from flows.language.functions.declaration import (
    ANYTHING,
    ITEMS,
    KEY,
    MAPPER,
    TEST,
    WHOLE,
    Each,
    Function,
    Parameter,
    Setting,
    one_of,
)
from flows.message.values import Value
from flows.message.xml import Nodes


def _length(value: Value) -> int:
    if value is None:
        return 0
    if not isinstance(value, list | str | dict | bytes | Nodes):
        raise Unfit(f"expected a list, a text or an object, found {described(value)}")
    return len(value)


def _tested(values: list[Value], test: Each | None) -> Iterator[Value]:
    return test(values) if test else map(as_boolean, values)


def _at(values: list[Value] | Nodes, index: int) -> Value:
    if not values:
        return None
    return values.at(index) if isinstance(values, Nodes) else values[index]


def _passing(values: list[Value], test: Each) -> Iterator[Value]:
    return compress(values, test(values))


def _first(values: list[Value] | Nodes, test: Each | None = None) -> Value:
    return next(_passing(items(values), test), None) if test else _at(values, 0)


def _last(values: list[Value] | Nodes, test: Each | None = None) -> Value:
    return _at(list(_passing(items(values), test)) if test else values, -1)


def _sort_by(setting: Setting, values: list[Value], key: Each, direction: str = "asc") -> list[Value]:
    results = list(key(values))
    present = [place for place, result in enumerate(results) if result is not None]
    keys = dict(zip(present, sortable([results[place] for place in present], setting.zone), strict=True))
    present.sort(key=keys.__getitem__, reverse=direction == "desc")
    without_key = [value for value, result in zip(values, results, strict=True) if result is None]
    return marked([values[place] for place in present] + without_key)


def _group_by(values: list[Value], key: Each) -> dict[str, Value]:
    groups: dict[str, list[Value]] = {}
    for name, value in zip(key(values), values, strict=True):
        groups.setdefault(name, []).append(value)
    return marked_object({name: marked(group) for name, group in groups.items()})


def _unique(values: list[Value], key: Each | None = None) -> list[Value]:
    firsts: dict[Hashable, Value] = {}
    for result, value in zip(key(values) if key else values, values, strict=True):
        firsts.setdefault(identity(result), value)
    return marked(list(firsts.values()))


def _flatten(values: list[Value]) -> list[Value]:
    flat: list[Value] = []
    for value in values:
        flat += items(value) if isinstance(value, list | Nodes) else [value]
        if len(flat) > MAX_VISITS:
            raise Unfit(f"the list would have more than {MAX_VISITS:,} items")
    return marked(flat)


def _chunk(values: list[Value], size: int) -> list[Value]:
    return marked([marked(values[start : start + size]) for start in range(0, len(values), size)])


def _size(value: Value) -> int:
    size: int = WHOLE.convert(value)
    if size < 1:
        raise Unfit("expected a size of at least 1")
    return size


_SIZED = ANYTHING._replace(kinds=kinds.LIST | kinds.TEXT | kinds.OBJECT | kinds.BYTES | kinds.NULL)
# Taking one node need not make an item of each.
_ITEMS_OR_NODES = ITEMS._replace(convert=lambda value: value if type(value) is Nodes else items(value))
_GROUP_NAME = Parameter(kinds.TEXT | kinds.NUMBER | kinds.BOOLEAN, as_text, str, is_lambda=True)

# fmt: off
LIST_FUNCTIONS = [
    Function(
        "len(value)", "How many items, XML nodes, keys or characters there are. Null has none.",
        'len(["a", "b"])', "2",
        _length, (_SIZED,), kinds.NUMBER,
    ),
    Function(
        "empty(value)", "Whether `len` is 0. A number, a boolean or a date is never empty.",
        'empty("")', "true",
        lambda value: isinstance(value, list | str | dict | bytes | Nodes | None) and not value, (ANYTHING,),
        kinds.BOOLEAN,
    ),
    Function(
        "map(list, x => value)", "What the function makes of each item. `(x, index) => …` also gets its place, from 0.",
        "map([1, 2], x => x * 10)", "[10, 20]",
        lambda values, each: marked(list(each(values))), (ITEMS, MAPPER), kinds.LIST, hands_on=True,
    ),
    Function(
        "filter(list, x => test)", "The items that pass the test.",
        "filter([5, -1, 2], x => x > 0)", "[5, 2]",
        lambda values, test: marked(list(_passing(values, test))), (ITEMS, TEST), kinds.LIST, hands_on=True,
    ),
    Function(
        "any(list, x => test?)", "Whether some item passes the test, or is true.",
        "any([5, -1], x => x < 0)", "true",
        lambda values, test=None: any(_tested(values, test)), (ITEMS, TEST), kinds.BOOLEAN,
    ),
    Function(
        "all(list, x => test?)", "Whether every item passes the test, or is true. So it is when there are none.",
        "all([5, -1], x => x > 0)", "false",
        lambda values, test=None: all(_tested(values, test)), (ITEMS, TEST), kinds.BOOLEAN,
    ),
    Function(
        "first(list, x => test?)", "The first item, or the first that passes the test; else null.",
        "first([5, -1, -2], x => x < 0)", "-1",
        _first, (_ITEMS_OR_NODES, TEST), kinds.UNKNOWN, hands_on=True,
    ),
    Function(
        "last(list, x => test?)", "The last item, or the last that passes the test; else null.",
        'last(["a", "b"])', '"b"',
        _last, (_ITEMS_OR_NODES, TEST), kinds.UNKNOWN, hands_on=True,
    ),
    Function(
        "sort_by(list, x => key, direction?)",
        'The items by rising key, or falling with "desc". Equal keys keep their order, and null keys come last.',
        'sort_by([{n: 1}, {n: 3}], x => x.n, "desc")', "[{n: 3}, {n: 1}]",
        _sort_by, (ITEMS, KEY, one_of("asc", "desc")), kinds.LIST, local=True, hands_on=True,
    ),
    Function(
        "group_by(list, x => key)", "An object with a list of items for each key, which is written as text.",
        'group_by(["ab", "c", "de"], x => len(x))', '{"2": ["ab", "de"], "1": ["c"]}',
        _group_by, (ITEMS, _GROUP_NAME), kinds.OBJECT,
    ),
    Function(
        "unique(list, x => key?)", "The first of each set of equal items, or of items with equal keys.",
        "unique([2, 1, 2])", "[2, 1]",
        _unique, (ITEMS, KEY), kinds.LIST, hands_on=True,
    ),
    Function(
        "flatten(list)", "One list from a list of lists. Only one level is opened.",
        "flatten([[1, 2], [], 3])", "[1, 2, 3]",
        _flatten, (ITEMS,), kinds.LIST, hands_on=True,
    ),
    Function(
        "chunk(list, size)", "The items in lists of `size`. The last may be shorter.",
        "chunk([1, 2, 3], 2)", "[[1, 2], [3]]",
        _chunk, (ITEMS, Parameter(kinds.NUMBER, _size)), kinds.LIST,
    ),
]
# fmt: on
