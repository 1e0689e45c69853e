"""uvicorn's HTTP protocol, with limits on a request's head, and a door's answer written in one piece.

This leans on uvicorn's internals, so pyproject.toml holds it to one minor version.
"""

import re
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from flows.delivery.answers import Answer
from flows.doors.asgi import header_lines

MAX_HEAD = 64 * 1024
# A connection that brings no whole head for five looks in a row, 75 s, is closed.
IDLE_LOOK_SECONDS, IDLE_LOOKS = 15.0, 5
_SMALL_BODY = 16 * 1024
_HEAD_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]").search


class Protocol(HttpToolsProtocol):
    _head_bytes = 0
    _idle_looks = 0
    _advanced = False

    def data_received(self, data: bytes) -> None:
        """Counts what neither ends a head nor brings body: the parser keeps trailers too, without a limit."""
        cycle = self.cycle
        super().data_received(data)
        # uvicorn makes a cycle for a request once its head is whole.
        if self._advanced or self.cycle is not cycle:
            self._head_bytes, self._advanced = 0, False
            return
        if self._head_bytes > MAX_HEAD:
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()
        self._head_bytes += len(data)

    def on_body(self, body: bytes) -> None:
        self._advanced = True
        super().on_body(body)

    def on_response_complete(self) -> None:
        """Without uvicorn's timer for each answer, which also leaves a caller that never ends its head alone."""
        self._idle_looks = 0
        if self.transport.is_closing():
            return
        self.flow.resume_reading()
        if self.pipeline:
            self._start_asgi_task(*self.pipeline.pop())

    def close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self._idle_looks += 1
            if self._idle_looks > IDLE_LOOKS:
                self.transport.close()


async def respond(send: Any, answer: Answer) -> None:
    """Through `send` itself, the head and the body would leave apart, and cost both ends a second packet."""
    cycle: RequestResponseCycle = send.__self__
    if cycle.flow.write_paused and not cycle.disconnected:
        await cycle.flow.drain()
    if cycle.disconnected:
        return
    lines = header_lines(answer)
    if not cycle.keep_alive:
        lines.append("connection: close")
    if _CONTROL("".join(lines)):
        raise ValueError("a header of the answer holds a control character")
    head = STATUS_LINE[answer.status]
    for name, value in cycle.default_headers:
        head += b"%b: %b\r\n" % (name, value)
    head += "\r\n".join([*lines, "\r\n"]).encode()
    body = b"" if answer.status in (204, 304) or cycle.scope["method"] == "HEAD" else answer.body
    if len(body) <= _SMALL_BODY:
        cycle.transport.write(head + body)
    else:
        cycle.transport.writelines((head, body))
    cycle.response_started = cycle.response_complete = True
    if not cycle.keep_alive:
        cycle.transport.close()
    cycle.on_response()
