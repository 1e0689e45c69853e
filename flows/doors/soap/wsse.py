"""`auth: wsse`: the key is the password of a UsernameToken."""

import zlib
from typing import Any

from lxml import etree

from connectors.compression import GZIP_NAMES
from flows.delivery.incoming import Incoming
from flows.delivery.runtime.node import Node
from flows.doors.request import BEGINNING, Request
from flows.doors.soap.replies import unreadable
from flows.engine.errors import FlowError
from flows.message.errors import MessageError
from flows.message.soap import Envelope, read_envelope, with_utf_8

_PASSWORD = "{*}Header/{*}Security/{*}UsernameToken/{*}Password"


async def key_in_body(node: Node, tenant: str, name: str, request: Request) -> str | None:
    """All addresses but open ones are treated alike until a key is found, so a stranger cannot tell which exist."""
    flow = node.snapshot.flows.get(f"{tenant}/{name}")
    if flow is not None and flow.program.soap and flow.policy.auth != "key" and flow.tenant.enabled:
        return None
    key = _password(await request.beginning(), request.encoding)
    holder = node.gate.identify(node.snapshot.directory, key)
    if holder is None or (holder.covers(tenant, name) and flow is not None and flow.program.auth.scheme != "wsse"):
        return None
    return key


def without_token(envelope: Envelope) -> bytes | None:
    """The envelope in UTF-8, less each Security header with a UsernameToken. None if it has no such header."""
    headers: list[Any] = envelope.root.findall("{*}Header/{*}Security[{*}UsernameToken]")
    for security in headers:
        security.getparent().remove(security)
    return etree.tostring(envelope.root, encoding="utf-8") if headers else None


def take_token_out(incoming: Incoming) -> FlowError | None:
    """For the other doors, where a body need not be an envelope. One whose token cannot be taken out is dropped."""
    # Without its zero bytes, the name reads the same in UTF-16.
    if b"UsernameToken" not in incoming.body.replace(b"\0", b""):
        return None
    try:
        stripped = without_token(read_envelope(incoming.body, incoming.content_type))
    except MessageError as cause:
        incoming.body = b""
        return unreadable(cause)
    if stripped:
        incoming.body, incoming.content_type = stripped, with_utf_8(incoming.content_type or "text/xml")
    return None


def _password(start: bytes, encoding: str) -> str | None:
    try:
        if encoding in GZIP_NAMES:
            start = zlib.decompressobj(wbits=31).decompress(start, BEGINNING)
        # This is only the beginning of a document. The whole is read strictly once its sender is known.
        root = etree.fromstring(start.lstrip(), etree.XMLParser(recover=True, resolve_entities=False))
    except (zlib.error, etree.XMLSyntaxError):
        return None
    return None if root is None else (root.findtext(_PASSWORD) or "").strip() or None
