"""uvicorn's HTTP protocol, with a limit on a request's head, and one packet for a small answer."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD = 64 * 1024
_SMALL_BODY = 16 * 1024
_HEAD_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class _Corked:
    """uvicorn writes an answer's head and body apart, which costs both ends a second packet. This joins them."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self.head:
            head, self.head = self.head, b""
            if len(data) <= _SMALL_BODY:
                self._transport.write(head + data)
            else:
                self._transport.writelines((head, data))
        elif data[:10] == b"HTTP/1.1 2":
            self.head = data
        else:
            self._transport.write(data)

    def close(self) -> None:
        self.write(b"")
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Protocol(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._corked = _Corked(transport)
        self.transport = self._corked  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # uvicorn makes a scope when a request begins, and a cycle for it once its head is whole.
        if self.cycle is not None and self.cycle.scope is self.scope:
            self._head_bytes = 0
            return
        if self._head_bytes > MAX_HEAD:
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()
        self._head_bytes += len(data)

    def on_response_complete(self) -> None:
        if self._corked.head:
            self._corked.write(b"")
        super().on_response_complete()
