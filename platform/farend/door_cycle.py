"""One request to a door, and its answer. To uvicorn's protocol it stands where an ASGI cycle would."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from flows.delivery.answers import Answer, problem
from flows.doors.request import Request

if TYPE_CHECKING:
    from farend.protocol import Protocol

log = logging.getLogger(__name__)
Door = Callable[[Request], Awaitable[Answer]]
_SMALL_BODY = 16 * 1024
_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]").search
# An answer shares its origin with the admin, so a browser must never run one as a page.
_INERT = "content-security-policy: sandbox\r\nx-content-type-options: nosniff\r\n"


class DoorCycle(Request):
    __slots__ = ("_task", "keep_alive", "protocol", "response_complete")
    keep_alive: bool
    protocol: "Protocol"
    response_complete: bool

    def start(self, door: Door) -> None:
        """In a task that a disconnect does not cancel, and that the server waits for when it stops."""
        self._task: asyncio.Task[None] | None = self.protocol.loop.create_task(self._answer(door))
        self.protocol.tasks.add(self._task)

    def invite(self) -> None:
        protocol = self.protocol
        if not protocol.transport.is_closing():
            if self.expects_continue:
                self.expects_continue = False
                protocol.transport.write(_CONTINUE)
            protocol.flow.resume_reading()

    async def _answer(self, door: Door) -> None:
        protocol = self.protocol
        try:
            try:
                answer = await door(self)
                lines = _header_lines(answer)
            except Exception:
                log.exception("A request could not be answered.")
                answer, self.keep_alive = problem("failed", 500, "internal", "The server met an error."), False
                lines = _header_lines(answer)
            finally:
                self.release()
            if protocol.flow.write_paused:
                await protocol.flow.drain()
            self._write(answer, lines)
        except asyncio.CancelledError:
            protocol.transport.close()
            raise
        finally:
            protocol.tasks.discard(self._task)
            self._task = None

    def _write(self, answer: Answer, lines: bytes) -> None:
        """In one piece, since a second packet would cost both ends."""
        protocol, transport = self.protocol, self.protocol.transport
        self.response_complete = True
        if transport.is_closing():
            return
        head = STATUS_LINE[answer.status] + lines
        if self.expects_continue and self._ended and not self.size:
            head = _CONTINUE + head  # Java 17 waits for it even when it has no body to send.
        for field in protocol.server_state.default_headers:
            head += b"%b: %b\r\n" % field
        # After a body that was never asked for, the caller's next request would be taken for it.
        reusable = self.keep_alive and (self._ended or not self.expects_continue)
        head += b"\r\n" if reusable else b"connection: close\r\n\r\n"
        body = b"" if answer.status in (204, 304) or self.method == "HEAD" else answer.body
        if len(body) <= _SMALL_BODY:
            transport.write(head + body)
        else:
            transport.writelines((head, body))
        if not self.keep_alive:
            # Closing on a body that is still coming would reset the connection, and the caller would lose its answer.
            (transport.close if self._ended else transport.write_eof)()
        protocol.on_response_complete()


def _header_lines(answer: Answer) -> bytes:
    content_type, lines = answer.content_type, ""
    for name, value in answer.headers:
        if name.lower() == "content-type":
            content_type = value
        else:
            lines += _line(name, value)
    if answer.status not in (204, 304):
        lines += f"content-length: {len(answer.body)}\r\n"
        if content_type == "application/json":
            lines += "content-type: application/json\r\n"
        else:
            lines += _line("content-type", content_type) + _INERT if content_type else _INERT
    if answer.delivery:
        lines += f"farend-delivery-id: {answer.delivery}\r\n"
    return lines.encode()


def _line(name: str, value: str) -> str:
    if _CONTROL(name + value):
        raise ValueError("a header of the answer holds a control character")
    return f"{name}: {value}\r\n"
