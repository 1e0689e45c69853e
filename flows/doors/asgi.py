"""Reading a request over ASGI, and the headers of its answer, for the doors that speak HTTP."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from connectors.calls import HeaderPairs
from connectors.compression import GZIP_NAMES, inflate
from flows.delivery.answers import Answer
from tenants.gate import Gate, Refusal, too_large

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]

CALLER_GONE = Refusal(400, "incomplete", "The body stopped before its end.")
STALL_SECONDS = 60.0
STALLED = Refusal(408, "stalled", f"Nothing more of the body came for {STALL_SECONDS:g} s.")
UNKNOWN_ENCODING = Refusal(415, "encoding", "The only Content-Encoding that is accepted is gzip.")
# An answer shares its origin with the admin, so a browser must never run one as a page.
_INERT = ["content-security-policy: sandbox", "x-content-type-options: nosniff"]


class Head:
    """A request's headers, with its credentials set apart from those that a flow may see."""

    __slots__ = ("authorization", "content_type", "encoding", "headers", "signed", "size")

    def __init__(self, scope: Scope) -> None:
        self.authorization: str | None = None
        self.content_type = self.encoding = ""
        self.size: int | None = None
        self.signed = False
        self.headers: HeaderPairs = []
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode(), raw_value.decode(errors="replace")
            if name == "authorization":
                self.authorization = value
                continue
            if name == "content-type":
                self.content_type = value
            elif name == "content-length":
                self.size = int(value)
            elif name == "content-encoding":
                self.encoding = value.strip().lower()
                continue
            elif name in ("cookie", "proxy-authorization"):
                continue
            self.headers.append((name, value))


class Upload:
    """One request's body, and its share of the memory budget. `release` gives the share back."""

    __slots__ = ("_gate", "_held")

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._held = 0

    async def read(self, receive: Receive, head: Head, ceiling: int) -> bytes | Refusal:
        """The bytes as they came. They are counted as they arrive, so a caller that stalls holds only what it sent."""
        if head.encoding and head.encoding not in (*GZIP_NAMES, "identity"):
            return UNKNOWN_ENCODING
        if head.size and (refusal := self._gate.reserve(head.size)):
            return refusal
        self._gate.release(head.size or 0)
        chunks = []
        event = await receive()
        while event["type"] == "http.request":
            chunks.append(event["body"])
            if refusal := self._take(len(event["body"]), self._held, ceiling):
                return refusal
            if not event["more_body"]:
                return b"".join(chunks)
            # A caller that vanishes without closing its connection would keep its share for ever.
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    event = await receive()
            except TimeoutError:
                return STALLED
        return CALLER_GONE

    async def inflated(self, body: bytes, head: Head, ceiling: int) -> bytes | Refusal:
        if head.encoding not in GZIP_NAMES:
            return body
        try:
            body = await inflate(body, ceiling)
        except ValueError as error:
            return Refusal(400, "unreadable", f"The body is damaged: {error}.")
        head.headers = [pair for pair in head.headers if pair[0] != "content-length"]
        return self._take(len(body), 0, ceiling) or body

    def release(self) -> None:
        self._gate.release(self._held)

    def _take(self, size: int, before: int, ceiling: int) -> Refusal | None:
        if before + size > ceiling:
            return too_large(ceiling)
        refusal = self._gate.reserve(size, self._held)
        if refusal is None:
            self._held += size
        return refusal


def header_lines(answer: Answer) -> list[str]:
    content_type, lines = answer.content_type, []
    for name, value in answer.headers:
        if name.lower() == "content-type":
            content_type = value
        else:
            lines.append(f"{name}: {value}")
    if answer.status not in (204, 304):
        lines.append(f"content-length: {len(answer.body)}")
        if content_type:
            lines.append(f"content-type: {content_type}")
        if content_type != "application/json":
            lines += _INERT
    if answer.delivery:
        lines.append(f"farend-delivery-id: {answer.delivery}")
    return lines
