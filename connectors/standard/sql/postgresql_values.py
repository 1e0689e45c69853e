"""Values to and from PostgreSQL's text forms. A type that messages have no kind for stays text."""

from collections.abc import Callable
from datetime import UTC, datetime

from psycopg import postgres
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader

from connectors.standard.sql.postgresql_types import Type
from connectors.values import Value, from_json, read_decimal, to_json
from connectors.wire import NotAllowed

_BYTEA = postgres.types["bytea"].oid
_TIMESTAMP = postgres.types["timestamp"].oid
_JSON = frozenset(postgres.types[name].oid for name in ("json", "jsonb"))


def parameter(value: Value, type: Type) -> bytes | None:
    """`type` is what the server expects in this place."""
    if value is None:
        return None
    if type.oid in _JSON:
        return to_json(value)
    if isinstance(value, list) and not type.is_text:
        if type.element is None:
            raise NotAllowed("a parameter is a list, and its place takes neither an array, JSON nor text")
        return _array(value, type.element, type.delimiter)
    if type.oid == _TIMESTAMP and isinstance(value, datetime):
        value = value.astimezone(UTC)  # The server would drop the offset.
    raw = value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else _text(value)
    if type.oid == _BYTEA:
        return b"\\x" + raw.hex().encode()
    if b"\0" in raw:
        # libpq would silently cut the value there.
        raise NotAllowed("a parameter holds a NUL character, which PostgreSQL cannot store in text")
    return raw


def _text(value: Value) -> bytes:
    written = to_json(value)
    return from_json(written).encode() if written.startswith(b'"') else written


def _array(items: list[Value], element: Type, delimiter: bytes) -> bytes:
    """A list in the list is a further dimension, unless it can be an element itself."""
    holds_lists = element.oid in _JSON or element.element is not None
    parts = (
        _array(item, element, delimiter) if isinstance(item, list) and not holds_lists else _element(item, element)
        for item in items
    )
    return b"{%s}" % delimiter.join(parts)


def _element(item: Value, type: Type) -> bytes:
    text = parameter(item, type)
    return b"NULL" if text is None else b'"%s"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def _number(text: str) -> Value:
    return read_decimal(text) if text[-1].isdigit() else text


def _moment(text: str) -> str:
    text = text.replace(" ", "T", 1)
    return text[:-3] + "Z" if text.endswith("+00") else text


def _loader(convert: Callable[[str], Value]) -> type[Loader]:
    class Converting(Loader):
        def load(self, data: Buffer) -> Value:
            return convert(str(data, "utf-8"))

    return Converting


def _adapters() -> AdaptersMap:
    adapters = AdaptersMap(postgres.adapters)
    own: dict[str, Callable[[str], Value]] = {
        **dict.fromkeys(("numeric", "float4", "float8"), _number),
        **dict.fromkeys(("timestamp", "timestamptz"), _moment),
        **dict.fromkeys(("json", "jsonb"), from_json),
    }
    for info in postgres.types:
        if info.name not in ("bool", "bytea", "int2", "int4", "int8", "text", "varchar"):
            adapters.register_loader(info.oid, _loader(own.get(info.name, str)))
    return adapters


ADAPTERS = _adapters()
