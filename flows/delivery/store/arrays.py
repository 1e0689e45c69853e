"""A batch's columns as PostgreSQL's binary arrays. psycopg's own way with lists took more than half of each commit."""

from collections.abc import Callable, Sequence
from struct import Struct
from typing import Any

import psycopg
from psycopg.adapt import Dumper
from psycopg.pq import Format

# Dimensions, whether it may hold nulls, the type of its items, its length and its first index.
_HEAD = Struct("!5i").pack
_LENGTH = Struct("!i").pack
_NULL = _LENGTH(-1)
_TYPES: dict[str, tuple[int, Callable[[Any], bytes]]] = {
    "bool": (16, Struct("!?").pack),
    "bytea": (17, bytes),
    "bigint": (20, Struct("!q").pack),
    "int": (23, Struct("!i").pack),
    "text": (25, str.encode),
    "float8": (701, Struct("!d").pack),
}


class Array:
    __slots__ = ("packed",)

    def __init__(self, kind: str, values: Sequence[Any]) -> None:
        oid, pack = _TYPES[kind]
        pieces = [_HEAD(1, 1, oid, len(values), 1)]
        for value in values:
            if value is None:
                pieces.append(_NULL)
            else:
                pieces += (_LENGTH(len(item := pack(value))), item)
        self.packed = b"".join(pieces)


class _ArrayDumper(Dumper):
    """It names no type, so the server takes that of the statement's cast."""

    format = Format.BINARY

    def dump(self, obj: Array) -> bytes:
        return obj.packed


def cursor_on(connection: Any) -> psycopg.Cursor:
    """One that binds on the server, and takes an Array."""
    cursor = psycopg.Cursor(connection)
    cursor.adapters.register_dumper(Array, _ArrayDumper)
    return cursor
