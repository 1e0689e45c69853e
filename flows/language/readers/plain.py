"""Values that are fixed in the file: text, numbers, durations, sizes, choices, lists and maps."""

import re
from decimal import Decimal
from typing import Any

from flows.language.expressions.errors import suggestion
from flows.language.nodes import Node
from flows.language.readers.base import AlreadyReported, Invalid, Reader, Type, either, unexpected

SECONDS = {"ms": Decimal("0.001"), "s": Decimal(1), "m": Decimal(60), "h": Decimal(3600), "d": Decimal(86400)}
MAX_DURATION = 3650 * 86400
SLUG_PATTERN = "[a-z0-9][a-z0-9-]{0,62}"

_BYTES = {"B": 1, "KB": 10**3, "kB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_QUANTITY = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?([a-zA-Z]+)")


def text_of(node: Node, expected: str = "text") -> str:
    """Any scalar as it was spelled, so that `007` and `12.50` can be names too."""
    if node.kind != "scalar" or node.is_null:
        raise unexpected(node, expected)
    return node.text


def matching(name: str, pattern: str, expected: str) -> Type:
    def read(node: Node, _: Reader) -> str:
        if not re.fullmatch(pattern, text_of(node, expected)):
            raise unexpected(node, expected)
        return node.text

    return Type(name, read)


def choice(*choices: str, any_case: bool = False) -> Type:
    expected = either(choices)

    def read(node: Node, _: Reader) -> str:
        text = text_of(node, expected)
        for each in choices:
            if text == each or (any_case and text.lower() == each.lower()):
                return each
        raise unexpected(node, expected, suggestion(text, choices))

    return Type("choice", read, choices)


def integer(low: int, high: int, name: str = "whole number") -> Type:
    def read(node: Node, _: Reader) -> int:
        if not (re.fullmatch("[0-9]{1,15}", node.text) and low <= int(node.text) <= high):
            raise unexpected(node, f"a {name} from {low} to {high}")
        return int(node.text)

    return Type(name, read)


def elements(node: Node) -> list[Node]:
    """The items of a list. One value stands for a list of one."""
    return node.items if node.kind == "list" else [node]


def list_of(item: Type) -> Type:
    def read(node: Node, reader: Reader) -> tuple[Any, ...]:
        values = [reader.read(each, item) for each in elements(node)]
        return tuple(value for value in values if value is not None)

    return Type(f"list of {item.name}", read, item.choices, item.keys)


def map_of(item: Type, key: Type | None = None) -> Type:
    def read(node: Node, reader: Reader) -> dict[str, Any]:
        if node.kind != "map":
            raise unexpected(node, "a map of names to values")
        values = {}
        for name, entry in node.entries.items():
            if key is not None:
                reader.read(entry.key, key)
            if (value := reader.read(entry.value, item, name)) is not None:
                values[name] = value
        return values

    return Type(f"map of {item.name}", read, keys=item.keys)


def with_node(type: Type) -> Type:
    """Checks like `type` but gives the node, for a name that is resolved later."""

    def read(node: Node, reader: Reader) -> Node:
        type.read(node, reader)
        return node

    return Type(type.name, read, type.choices)


def _boolean(node: Node, _: Reader) -> bool:
    if node.kind != "scalar" or not isinstance(node.value, bool):
        raise unexpected(node, "`true` or `false`")
    return node.value


def seconds_in(text: str) -> float:
    found = _QUANTITY.fullmatch(text)
    if found is None or found[2] not in SECONDS:
        raise Invalid(f"found `{text[:40]}`; expected a duration with its unit, such as 500ms, 30s, 5m, 2h or 7d")
    seconds = Decimal(found[1]) * SECONDS[found[2]]
    if not SECONDS["ms"] <= seconds <= MAX_DURATION:
        raise Invalid(f"found `{text}`; a duration is at least 1ms and at most 3650d")
    return float(seconds)


def _size(node: Node, _: Reader) -> int:
    expected = "a size with its unit, such as 900B, 512KiB, 10MiB or 1MB"
    found = _QUANTITY.fullmatch(text_of(node, expected))
    size = int(Decimal(found[1]) * _BYTES.get(found[2], 0)) if found else 0
    if size < 1:
        raise unexpected(node, expected)
    return size


def _data_map(node: Node, _: Reader) -> dict[str, Any]:
    if node.kind != "map":
        raise unexpected(node, "a map of names to values")
    return dict(node.value)


def required(value: Any) -> Any:
    """What `Reader.read` gave for a part that the whole cannot do without."""
    if value is None:
        raise AlreadyReported
    return value


TEXT = Type("text", lambda node, _: text_of(node))
LABEL = matching("name", r"(?s).*\S.*", "a name")
SLUG = matching("name", SLUG_PATTERN, "a name of at most 63 lower-case letters, digits and hyphens")
CONFIG_NAME = matching("config name", "[A-Za-z_][A-Za-z0-9_]{0,99}", "a name of letters, digits and underscores")
BOOLEAN = Type("boolean", _boolean, ("true", "false"))
DURATION = Type("duration", lambda node, _: seconds_in(text_of(node, "a duration, such as 30s")))
SIZE = Type("size", _size)
DATA = Type("any value", lambda node, _: node.value)
DATA_MAP = Type("map", _data_map)
REFERENCE = with_node(LABEL)
