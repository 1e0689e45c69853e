"""A request at a door that speaks HTTP: its head, and its body as far as it has come."""

import asyncio
from time import monotonic

from connectors.calls import HeaderPairs
from connectors.compression import GZIP_NAMES, inflate
from tenants.gate import Gate, Refusal, too_large

# All that is held of a body until a door decides to read it.
BEGINNING = 64 * 1024
CALLER_GONE = Refusal(400, "incomplete", "The body stopped before its end.")
STALL_SECONDS = 60.0
STALLED = Refusal(408, "stalled", f"Nothing more of the body came for {STALL_SECONDS:g} s.")
UNKNOWN_ENCODING = Refusal(415, "encoding", "The only Content-Encoding that is accepted is gzip.")


class Request:
    """`headers` are those that a flow may see: credentials are set apart. `path` still has its escapes.

    The server calls `feed` and `end`, and `release` once it has the answer.
    """

    def __init__(self, method: str, path: str, query: str, fields: list[tuple[bytes, bytes]]) -> None:
        self.method, self.path, self.query = method, path, query
        self.authorization: str | None = None
        self.content_type = self.encoding = ""
        self.size: int | None = None
        self.signed = self.expects_continue = self._ended = False
        self._chunks: list[bytes] = []
        self._unread = self._held = 0
        self._gate: Gate | None = None
        self._refusal: Refusal | None = None
        self._arrival: asyncio.Future[None] | None = None
        self.headers: HeaderPairs = []
        for raw_name, raw_value in fields:
            name, value = raw_name.decode().lower(), raw_value.decode("utf-8", "replace").rstrip(" \t")
            if name == "authorization":
                self.authorization = value
                continue
            if name == "content-type":
                self.content_type = value
            elif name == "content-length":
                self.size = int(value)
            elif name == "content-encoding":
                self.encoding = value.lower()
                continue
            elif name in {"cookie", "proxy-authorization"}:
                continue
            elif name == "expect":
                self.expects_continue = value.lower() == "100-continue"
            self.headers.append((name, value))

    def feed(self, chunk: bytes) -> bool:
        """False if the caller should be made to wait with the rest."""
        self._chunks.append(chunk)
        if self._gate is None:
            self._unread += len(chunk)
            if self._unread < BEGINNING:
                return True
        else:
            self._heard = monotonic()
            self._refusal = self._refusal or self._hold(self._gate, len(chunk), self._held)
            if self._refusal is None:
                return True
        self._wake()
        return False

    def end(self, whole: bool = True) -> None:
        if not whole and not self._ended:
            self._refusal = self._refusal or CALLER_GONE
        self._ended = True
        if self._arrival is not None:
            self._wake()

    @property
    def incomplete(self) -> bool:
        return not self._ended

    def cut_off(self, refusal: Refusal) -> None:
        """Wait no longer for the rest of the body."""
        self._refusal = self._refusal or refusal
        self._wake()

    def invite(self) -> None:
        """Have the caller send more of the body."""

    async def beginning(self) -> bytes:
        """For a credential that is in the body. It does not count as read."""
        if not self._ended and self._unread < BEGINNING:
            await self._wait()
        return b"".join(self._chunks)[:BEGINNING]

    async def read(self, gate: Gate, ceiling: int) -> bytes | Refusal:
        """The bytes as they came. They are counted as they arrive, so a caller that stalls holds only what it sent."""
        if self.encoding and self.encoding not in (*GZIP_NAMES, "identity"):
            return UNKNOWN_ENCODING
        if self.size and not self._ended:
            if refusal := gate.reserve(self.size):
                return refusal
            gate.release(self.size)
        self._gate, self._ceiling = gate, ceiling
        self._refusal = self._refusal or self._hold(gate, self._unread, 0)
        if not self._ended and self._refusal is None:
            await self._wait()
        chunks, self._chunks = self._chunks, []
        return self._refusal or b"".join(chunks)

    async def inflated(self, gate: Gate, body: bytes) -> bytes | Refusal:
        if self.encoding not in GZIP_NAMES:
            return body
        try:
            body = await inflate(body, self._ceiling)
        except ValueError as error:
            return Refusal(400, "unreadable", f"The body is damaged: {error}.")
        self.headers = [pair for pair in self.headers if pair[0] != "content-length"]
        return self._hold(gate, len(body), 0) or body

    def release(self) -> None:
        """Give back the body's share of the memory budget."""
        if self._gate is not None:
            self._gate.release(self._held)
            self._gate = None

    def _hold(self, gate: Gate, size: int, before: int) -> Refusal | None:
        if before + size > self._ceiling:
            return too_large(self._ceiling)
        refusal = gate.reserve(size, self._held)
        if refusal is None:
            self._held += size
        return refusal

    async def _wait(self) -> None:
        """A caller that vanishes without closing its connection would keep its share for ever."""
        self._arrival, self._heard = asyncio.get_running_loop().create_future(), monotonic()
        self.invite()
        while not self._arrival.done():
            if (patience := self._heard + STALL_SECONDS - monotonic()) <= 0:
                self._refusal = STALLED
                return
            await asyncio.wait([self._arrival], timeout=patience)

    def _wake(self) -> None:
        if self._arrival is not None and not self._arrival.done():
            self._arrival.set_result(None)
