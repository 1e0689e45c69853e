"""Values to and from PostgreSQL's text forms. A type that messages have no kind for stays text."""

from collections.abc import Callable

from psycopg import postgres
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader

from connectors.values import Value, from_json, read_decimal, to_json
from connectors.wire import NotAllowed

_BYTEA = postgres.types["bytea"].oid
_JSON = frozenset(postgres.types[name].oid for name in ("json", "jsonb"))
_TEXT = frozenset(postgres.types[name].oid for name in ("text", "varchar"))


def parameter(value: Value, type: int) -> bytes | None:
    """`type` is what the server expects in this place."""
    if value is None:
        return None
    if type in _JSON:
        return to_json(value)
    if isinstance(value, list) and type not in _TEXT:
        return _array(value)
    raw = value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else to_json(value)
    if type == _BYTEA:
        return b"\\x" + raw.hex().encode()
    if b"\0" in raw:
        # libpq would silently cut the value there.
        raise NotAllowed("a parameter holds a NUL character, which PostgreSQL cannot store in text")
    return raw if isinstance(value, str | bytes) else raw.strip(b'"')


def _array(items: list[Value]) -> bytes:
    return b"{%s}" % b",".join(_array(item) if isinstance(item, list) else _element(item) for item in items)


def _element(item: Value) -> bytes:
    text = parameter(item, _BYTEA if isinstance(item, bytes) else 0)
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
