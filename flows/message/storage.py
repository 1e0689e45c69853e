"""Any value as bytes and back, with its types. The format is MessagePack, extended for the types that it lacks."""

from datetime import date, datetime
from decimal import Decimal
from enum import IntEnum
from zoneinfo import ZoneInfo

from msgspec import msgpack

from flows.message import xml
from flows.message.errors import MessageError
from flows.message.values import Scientific, Value, read_decimal
from flows.message.xml import Document, Leaf, Nodes


class _Kind(IntEnum):
    """These numbers are in databases: add to them, and never reuse one."""

    INTEGER = 1
    DECIMAL = 2
    SCIENTIFIC = 3
    DATE = 4
    INSTANT = 5
    NODES = 6
    DOCUMENT = 7
    ELEMENT = 8
    LEAF = 9


def pack(value: Value) -> bytes:
    """An XML element is kept with all that it holds, but without its parents."""
    try:
        return msgpack.encode(_lower(value))
    except RecursionError:
        raise MessageError("the value is nested too deeply to be stored") from None


def unpack(packed: bytes) -> Value:
    return _decoder.decode(packed)


def _lower(value: Value) -> Value:
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else _extension(_Kind.INTEGER, hex(value))
    if isinstance(value, dict):
        return {key: _lower(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_lower(item) for item in value]
    if isinstance(value, Scientific):
        return _extension(_Kind.SCIENTIFIC, value.spelling)
    if isinstance(value, Decimal):
        return _extension(_Kind.DECIMAL, str(value))
    if isinstance(value, datetime):
        return _extension(_Kind.INSTANT, [value.isoformat(), getattr(value.tzinfo, "key", None)])
    if isinstance(value, date):
        return _extension(_Kind.DATE, value.isoformat())
    if isinstance(value, Nodes):
        return _extension(_Kind.NODES, [_lower_node(node) for node in value.nodes])
    raise TypeError(f"{type(value).__name__} is not a message value")


def _lower_node(node: Value) -> msgpack.Ext:
    if isinstance(node, Leaf):
        return _extension(_Kind.LEAF, list(node))
    return _extension(_Kind.DOCUMENT if isinstance(node, Document) else _Kind.ELEMENT, xml.serialize(node))


def _extension(kind: _Kind, content: Value) -> msgpack.Ext:
    return msgpack.Ext(kind.value, msgpack.encode(content))


def _instant(content: list[str]) -> datetime:
    moment, zone = datetime.fromisoformat(content[0]), content[1]
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


_READERS: dict[int, Value] = {
    _Kind.INTEGER: lambda text: int(text, 16),
    _Kind.DECIMAL: Decimal,
    _Kind.SCIENTIFIC: read_decimal,
    _Kind.DATE: date.fromisoformat,
    _Kind.INSTANT: _instant,
    _Kind.NODES: Nodes,
    _Kind.DOCUMENT: lambda text: xml.parse(text).nodes[0],
    _Kind.ELEMENT: lambda text: xml.parse(text).element,
    _Kind.LEAF: Leaf._make,
}
_decoder: msgpack.Decoder[Value] = msgpack.Decoder(
    ext_hook=lambda kind, content: _READERS[kind](_decoder.decode(content))
)
