"""One HTTP/1.1 connection on the event loop. httptools does the parsing."""

import asyncio
from contextlib import suppress
from typing import cast

import httptools

from connectors.alerts import UnreadAlert, refused_certificate
from connectors.wire import AnswerLost, AnswerUnusable, HeaderPairs, NeverSent, Reply, WireError
from tenants.egress import EgressRules

# What a reply may spend on headers, chunk sizes and trailers.
MAX_OVERHEAD = 256 * 1024
_SMALL_BODY = 16 * 1024
_END_UNPROVEN = "the far end's answer may be cut short: it has no length, and ended without TLS's close_notify"


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, egress: EgressRules) -> None:
        self.egress = egress
        self.deadline = 0.0
        self.reusable = False
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Reply] | None = None
        self._alert: UnreadAlert | None = None
        self._ended: asyncio.Future[Exception | None] = self._loop.create_future()

    def exchange(self, head: bytes, body: bytes | None, ceiling: int, headers_only: bool) -> asyncio.Future[Reply]:
        self.reusable = False
        self._room = self._ceiling = ceiling
        self._headers_only = headers_only
        self._wire_room = MAX_OVERHEAD
        self._status = 0
        self._headers: HeaderPairs = []
        self._chunks: list[bytes] = []
        answer: asyncio.Future[Reply] = self._loop.create_future()
        # The calls of many deliveries then leave back to back, and wake the far end once rather than each.
        self._loop.call_soon(self._write, answer, head, body)
        return answer

    def _write(self, answer: asyncio.Future[Reply], head: bytes, body: bytes | None) -> None:
        if answer.done():
            return
        if self.transport.is_closing():
            self.ended().add_done_callback(lambda ended: _never_sent(answer, ended.result()))
            return
        self._answer = answer
        if body and len(body) > _SMALL_BODY:
            self.transport.writelines((head, body))
        else:
            self.transport.write(head + body if body else head)

    def close(self) -> None:
        self.reusable = False
        self.transport.abort()

    def ended(self) -> asyncio.Future[Exception | None]:
        """Closes it, and gives the error that had ended it, if any."""
        self.close()
        return asyncio.shield(self._ended)

    def expire(self) -> None:
        self._fail(AnswerLost("the far end did not answer in time", timed_out=True))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        tls = transport.get_extra_info("ssl_object")
        if tls is not None and tls.version() == "TLSv1.3":
            with suppress(OSError):
                self._alert = UnreadAlert(transport)

    def data_received(self, data: bytes) -> None:
        if self._alert is not None:
            self._alert.close()
            self._alert = None
        if self._answer is None:
            # Bytes that nobody asked for must never be taken for the next call's answer.
            self.close()
            return
        self._wire_room -= len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(AnswerLost("the far end's answer is not HTTP", str(error)))
        if self._answer is None:
            return
        if self._wire_room < 0:
            self._fail(AnswerLost("the far end's answer has too many headers"))
        elif self._status and int(dict(self._headers).get("content-length", 0)) > self._ceiling:
            self._fail(too_large(self._status, self._ceiling))

    def eof_received(self) -> None:
        self.reusable = False
        if self._ends_with_connection():
            self._finish()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._alert is not None:
            exc = self._alert.error(exc)
        self._ended.set_result(exc)
        # An alert that follows the answer's head proves nothing.
        if self._answer is not None and not self._status and (refusal := refused_certificate(exc)):
            self._fail(refusal)
        if exc is None and self._ends_with_connection():
            self._fail(AnswerUnusable(_END_UNPROVEN, self._status))
        self._fail(AnswerLost("the far end closed the connection before it had answered", str(exc or "")))

    def on_message_begin(self) -> None:
        if self._answer is None:
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:
            self._headers.append((name.decode().lower(), value.decode("utf-8", "replace").rstrip()))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:
            self._headers = []
            return
        self._status = status
        if self._headers_only:
            # The parser cannot be told that no body follows, so it is of no use for another reply.
            self._finish()
            self.close()

    def on_body(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        self._wire_room += len(chunk) + 16
        if self._room < 0:
            self._fail(too_large(self._status, self._ceiling))
        elif self._answer is not None:
            self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._status and self._answer is not None:
            self.reusable = self._parser.should_keep_alive() and not self.transport.get_write_buffer_size()
            self._finish()

    def _ends_with_connection(self) -> bool:
        framed = ("content-length", "transfer-encoding")
        return self._answer is not None and self._status > 0 and not any(name in framed for name, _ in self._headers)

    def _finish(self) -> None:
        answer, self._answer = self._answer, None
        if answer is not None and not answer.done():
            answer.set_result(Reply(self._status, self._headers, b"".join(self._chunks)))
        self._chunks = []

    def _fail(self, error: WireError) -> None:
        answer, self._answer = self._answer, None
        if answer is not None and not answer.done():
            answer.set_exception(error)
        self._chunks = []
        self.close()


def _never_sent(answer: asyncio.Future[Reply], why: Exception | None) -> None:
    if not answer.done():
        closed = NeverSent("the far end closed the connection before the request went out")
        answer.set_exception(refused_certificate(why) or closed)


def too_large(status: int, ceiling: int) -> AnswerUnusable:
    return AnswerUnusable(f"the far end's answer is larger than the ceiling of {ceiling} bytes (max_size)", status)
