"""From an action's input to an AMQP message, and from a delivered one to an event."""

from base64 import b64encode
from datetime import datetime
from hashlib import blake2b
from typing import Any, NamedTuple

from connectors.bindings.base import Context, Event, Input
from connectors.standard.amqp.compression import decompressed
from connectors.values import Body, Slots, payload_of, to_json
from connectors.wire import NotAllowed

_WORD = Slots(r"[.*#]", "it cannot hold a dot, `*`, `#` or a control character")
# Without an exchange the routing key is a queue's name, in which no sign has a meaning.
_QUEUE = Slots(r"(?!)", "it cannot hold a control character")
_PROPERTIES = ("message_id", "correlation_id", "reply_to", "type")
_SHORT_STRING, _HEADER_NAME = 255, 128
# Properties and headers travel in one frame, and a broker closes the whole connection over one that is too large.
_HEADER_BYTES = 2**16
_OURS = "amqp-"


class Outgoing(NamedTuple):
    exchange: str
    routing_key: str
    properties: dict[str, str]
    headers: dict[str, Any]
    body: bytes


def outgoing(input: Input) -> Outgoing:
    """Raises NotAllowed for what the protocol cannot carry."""
    body = payload_of(input)
    routing_key = (_WORD if input["exchange"] else _QUEUE).filled("routing_key", input)
    properties = {"content_type": body.content_type} | {name: str(input[name]) for name in _PROPERTIES if name in input}
    for name, text in (("routing_key", routing_key), *properties.items()):
        if len(text.encode()) > _SHORT_STRING:
            raise NotAllowed(f"`{name}` is longer than {_SHORT_STRING} bytes")
    headers = {name: value for name, value in input.get("headers", {}).items() if value is not None}
    if any(len(name.encode()) > _HEADER_NAME for name in headers):
        raise NotAllowed(f"a name in `headers` is longer than {_HEADER_NAME} bytes")
    if any(isinstance(value, int) and not -(2**63) <= value < 2**63 for value in headers.values()):
        raise NotAllowed("a number in `headers` does not fit 64 bits; give it as text")
    if sum(len(f"{name}{value}".encode()) + 10 for name, value in headers.items()) > _HEADER_BYTES:
        raise NotAllowed(f"`headers` are larger than {_HEADER_BYTES} bytes")
    return Outgoing(input["exchange"], routing_key, properties, headers, body.raw)


def event_of(delivery: Any, properties: Any, raw: bytes, problems: list[str], input: Input, context: Context) -> Event:
    headers = [(f"{_OURS}exchange", delivery.exchange), (f"{_OURS}routing-key", delivery.routing_key)]
    headers += [(_OURS + name.replace("_", "-"), text) for name in _PROPERTIES if (text := _property(properties, name))]
    for name, value in (properties.headers or {}).items():
        if value is not None and not name.lower().startswith(_OURS):
            headers.append((name.lower(), _header_text(value)))
    identity = None
    if properties.message_id and input["deduplicate"]:
        # Some senders use an id again, for another message.
        identity = "amqp " + blake2b(repr(headers[:3]).encode() + raw, digest_size=16).hexdigest()
    if context.listener and context.listener.options.format != "bytes":
        try:
            raw = decompressed(raw, properties.content_encoding, context.ceiling)
        except ValueError as error:
            problems = [*problems, str(error)]
    body = Body.of_bytes(raw, properties.content_type or input["content_type"])
    return Event(body, identity=identity, headers=headers, unreadable="; ".join(problems) or None)


def _header_text(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return b64encode(value).decode()
    if isinstance(value, str | float):
        return str(value)
    written = to_json(value).decode()
    return written.strip('"') if isinstance(value, datetime) else written


def _property(properties: Any, name: str) -> str | None:
    return properties.message_type if name == "type" else getattr(properties, name)
