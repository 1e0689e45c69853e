"""What is known of a value before it exists: the set of kinds that it may have."""

from flows.message import values
from flows.message.values import Value

Kinds = frozenset[str]

NULL = frozenset({"null"})
BOOLEAN = frozenset({"a boolean"})
NUMBER = frozenset({"a number"})
TEXT = frozenset({"text"})
BYTES = frozenset({"bytes"})
LIST = frozenset({"a list"})
OBJECT = frozenset({"an object"})
DATE = frozenset({"a date"})
INSTANT = frozenset({"an instant"})
TEMPORAL = DATE | INSTANT
# Data, whose kind only the message can tell. It fits everywhere.
UNKNOWN = frozenset({"a value"})

_BY_TYPE: dict[type, Kinds] = {}


def kind_of(value: Value) -> Kinds:
    if type(value) not in _BY_TYPE:
        _BY_TYPE[type(value)] = frozenset({described(value)})
    return _BY_TYPE[type(value)]


def named(kinds: Kinds) -> str:
    return " or ".join(sorted(kinds - NULL - UNKNOWN or kinds))


def described(value: Value) -> str:
    return values.kind_of(value)


def may_be(kinds: Kinds, wanted: Kinds) -> bool:
    return not kinds.isdisjoint(wanted) or kinds >= UNKNOWN or wanted >= UNKNOWN


def advice(found: Kinds, wanted: Kinds) -> str:
    """The end of a sentence about a value of the wrong kind: how to get the right one."""
    if found == NULL:
        return "; give it a default with `??`"
    if found & TEXT and wanted & NUMBER:
        return "; convert the text with number()"
    if found & TEMPORAL and wanted & TEXT:
        return "; write it with date_format()"
    if found & (NUMBER | BOOLEAN) and wanted & TEXT:
        return "; convert it with string()"
    return ""
