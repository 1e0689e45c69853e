"""uvicorn's HTTP protocol, with limits on a request's head, and a way to the doors that is shorter than ASGI.

This leans on uvicorn's internals, so pyproject.toml holds it to one minor version.
"""

from asyncio import Transport
from typing import Any
from weakref import proxy

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, parse_url
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from farend.door_cycle import DoorCycle
from tenants.gate import STOPPING

MAX_HEAD = 64 * 1024
# A connection that brings no whole head, or takes none of its answer, for five looks in a row, 75 s, is closed.
IDLE_LOOK_SECONDS, IDLE_LOOKS = 15.0, 5
# Once the server is stopping, a caller has 1.5 s to end its body, or to take more of its answer.
STOP_LOOK_SECONDS, STOP_LOOKS = 0.25, 6
_HEAD_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class Protocol(HttpToolsProtocol):
    """Its application must have `door_for`, which gives the door of a path, or None for a page."""

    app: Any
    cycle: Any
    pipeline: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._head_bytes = self._idle_looks = self._stop_looks = self._unsent = 0
        self._advanced = False
        self._target = b""
        self._fields: list[tuple[bytes, bytes]] = []
        self.door: DoorCycle | None = None
        super().__init__(*arguments, **options)

    def data_received(self, data: bytes) -> None:
        """Counts what neither ends a head nor brings body: the parser keeps trailers too, without a limit."""
        try:
            try:
                self.parser.feed_data(data)
            except HttpParserUpgrade as offer:
                self._decline_upgrade(memoryview(data)[offer.args[0] :])
        except HttpParserError:
            if not self._answer_and_close():
                self.send_400_response("Invalid HTTP request received.")
            return
        if self._advanced:
            self._head_bytes, self._advanced = 0, False
            return
        if self._head_bytes > MAX_HEAD:
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()
        self._head_bytes += len(data)

    def on_message_begin(self) -> None:
        self._target, self._fields = b"", []

    def on_url(self, url: bytes) -> None:
        self._target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name, value))

    def on_headers_complete(self) -> None:
        self._advanced = True
        url, parser = parse_url(self._target), self.parser
        if parser.should_upgrade():
            return
        path = url.path.decode("ascii")
        door = self.app.door_for(path)
        if door is None:
            self.door = None
            self._begin_page()
            return
        query = url.query.decode("utf-8", "replace") if url.query else ""
        cycle = DoorCycle(parser.get_method().decode(), path, query, self._fields)
        cycle.protocol, cycle.response_complete = self, False
        cycle.keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        earlier, self.cycle, self.door = self.cycle, cycle, cycle
        if earlier is None or earlier.response_complete:
            cycle.start(door)
        else:
            self.flow.pause_reading()
            self.pipeline.appendleft((cycle, door))

    def on_body(self, body: bytes) -> None:
        self._advanced = True
        if self.door is None:
            super().on_body(body)
        elif not self.door.response_complete and not self.door.feed(body):
            self.flow.pause_reading()

    def on_message_complete(self) -> None:
        if self.door is not None:
            self.door.end()
        elif self.parser.should_upgrade():
            return
        else:
            super().on_message_complete()
        if self.cycle.response_complete and not self.cycle.keep_alive:
            self.transport.close()

    def on_response_complete(self) -> None:
        """Without uvicorn's timer for each answer, which also leaves a caller that never ends its head alone."""
        self._idle_looks = 0
        # Reading on while requests still wait their turn would let them pile up without end.
        if self.flow.read_paused and len(self.pipeline) <= 1 and not self.transport.is_closing():
            self.flow.resume_reading()
        if self.pipeline and not self.transport.is_closing():
            cycle, app = self.pipeline.pop()
            if isinstance(cycle, DoorCycle):
                cycle.start(app)
            else:
                self._start_asgi_task(cycle, app)

    def eof_received(self) -> Any:
        return self._answer_and_close()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.door is not None:
            self.door.end(whole=False)
            self.cycle = self.door = None
        super().connection_lost(exc)

    def close_if_idle(self) -> None:
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if self._unsent != before:
            self._idle_looks = 0
        elif self._unsent or self.cycle is None or self.cycle.response_complete:
            self._idle_looks += 1
            if self._idle_looks > IDLE_LOOKS:
                self.transport.abort()  # `close` would keep an unread answer for as long as the caller likes.

    def close_if_stalled(self) -> None:
        """While the server stops. A message that has not come whole is refused, and one that has is never cut off."""
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if self._unsent < before or not (self._unsent or self._waits_for_caller()):
            self._stop_looks = 0
            return
        self._stop_looks += 1
        if self._stop_looks > STOP_LOOKS:
            self.transport.abort()
        elif self._stop_looks == STOP_LOOKS and self.door is not None and self.door.incomplete:
            self.door.cut_off(STOPPING)

    def _waits_for_caller(self) -> bool:
        if self.cycle is None or self.cycle.response_complete:
            return True
        return not self.pipeline and (self.cycle.more_body if self.door is None else self.door.incomplete)

    def _decline_upgrade(self, rest: memoryview) -> None:
        """The parser skips the body of a request that offers another protocol, so it is read again without that."""
        while True:
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            fields = [b"%b: %b\r\n" % field for field in self._fields if field[0].lower() != b"upgrade"]
            if method == b"CONNECT":
                raise HttpParserError
            self.parser = HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
            self.parser.feed_data(b"%b %b HTTP/%b\r\n%b\r\n" % (method, self._target, version, b"".join(fields)))
            try:
                self.parser.feed_data(rest)
                return
            except HttpParserUpgrade as offer:
                rest = rest[offer.args[0] :]

    def _answer_and_close(self) -> bool:
        """Nothing more can be read. A message that came whole is being delivered, so its caller is owed the outcome."""
        if self.door is None or self.door.response_complete:
            return False
        self.door.keep_alive = False
        self.door.end(whole=False)
        return True

    def _begin_page(self) -> None:
        super().on_message_begin()
        super().on_url(self._target)
        for name, value in self._fields:
            super().on_header(name, value)
        super().on_headers_complete()
        self.cycle.transport = _PageTransport(self.transport, self.cycle)
        if self.cycle.waiting_for_100_continue:
            # If the page never asks for the body, the caller's next request would be taken for it.
            self.cycle.keep_alive = False


class _PageTransport:
    """Closing on a body that is still coming would reset the connection, and the caller would lose its answer."""

    def __init__(self, transport: Transport, cycle: Any) -> None:
        self.write, self.is_closing = transport.write, transport.is_closing
        self._transport, self._cycle = transport, proxy(cycle)

    def close(self) -> None:
        if self._cycle.response_complete and self._cycle.more_body and not self.is_closing():
            self._transport.write_eof()
        else:
            self._transport.close()
