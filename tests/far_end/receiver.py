"""A far end on real sockets, which records what it is sent and answers as a test tells it to."""

import contextlib
import json
import select
import socket
import socketserver
import struct
import threading
import time
from dataclasses import dataclass, field
from decimal import Decimal

from tests.support import eventually


@dataclass
class Request:
    method: str
    target: str  # As it was on the wire: path and query, still percent-encoded.
    headers: list[tuple[str, str]]  # In order, names in lower case.
    body: bytes
    time: float = field(default_factory=time.time)

    @property
    def path(self):
        return self.target.partition("?")[0]

    def header(self, name):
        return next((value for key, value in self.headers if key == name.lower()), None)

    def json(self):
        return json.loads(self.body, parse_float=Decimal)


@dataclass
class Answer:
    """`body` is bytes, text, or a value to send as JSON. `headers` is a dict, or pairs to repeat a name."""

    status: int = 200
    body: object = field(default_factory=lambda: {"ok": True})
    headers: object = ()
    delay: float = 0
    hold: bool = False  # Wait for `Receiver.release()` first.
    reset: bool = False  # Read the request, then reset the connection without a word.

    def encode(self, method):
        headers = list(self.headers.items() if isinstance(self.headers, dict) else self.headers)
        if isinstance(self.body, bytes):
            body, content_type = self.body, "application/octet-stream"
        elif isinstance(self.body, str):
            body, content_type = self.body.encode(), "text/plain; charset=utf-8"
        else:
            body, content_type = json.dumps(self.body, separators=(",", ":")).encode(), "application/json"
        given = {name.lower() for name, _ in headers}
        if self.status in (204, 304):
            body = b""
        elif not given & {"content-length", "transfer-encoding"}:
            headers.append(("Content-Length", len(body)))
        if body and "content-type" not in given:
            headers.append(("Content-Type", content_type))
        head = "".join(f"{name}: {value}\r\n" for name, value in headers)
        return f"HTTP/1.1 {self.status} Answer\r\n{head}\r\n".encode("latin-1") + (b"" if method == "HEAD" else body)


# An answer which proves that a write had no effect, and asks for no pause.
BUSY = Answer(503, headers={"Retry-After": "0"})


class Receiver(socketserver.ThreadingTCPServer):
    """Answers 200 `{"ok":true}` until told otherwise. Probes are kept apart, and get `probe_answer`.

    receiver.answer(BUSY, Answer(429, headers={"Retry-After": "1"}), 200) # In turn; the last one repeats.
    receiver.answer(Answer(reset=True), path="/charge")                   # For one path only.
    receiver.answer(lambda request: Answer(body=request.body))            # Worked out from the request.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Connection)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []
        self.probes, self.probe_answer = [], Answer()
        self.connections = []
        self._scripts = {None: [Answer()]}
        self._lock = threading.Lock()
        self._released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, *answers, path=None):
        with self._lock:
            self._scripts[path] = list(answers)

    def release(self):
        """Let go of every answer that is held, now or later."""
        self._released.set()

    def forget(self):
        with self._lock:
            self.requests, self._scripts, self._released = [], {None: [Answer()]}, threading.Event()
            self.probes, self.probe_answer = [], Answer()

    def bodies(self, path=None):
        return [request.json() for request in self.seen(path)]

    def seen(self, path=None):
        return [request for request in self.requests if path in (None, request.path)]

    def wait_for(self, count=1, path=None, timeout=20):
        """Gives the requests once there are at least `count`."""
        eventually(lambda: len(self.seen(path)) >= count, timeout, f"{count} requests at the receiver")
        return self.seen(path)

    def only(self, path=None):
        """The one request that has come. Fails if there were none, or more."""
        requests = self.seen(path)
        assert len(requests) == 1, f"expected one request, but the receiver saw {requests}"
        return requests[0]

    def wait_until_quiet(self):
        """For after a kill: what the dead sender had put on the wire has then been seen."""

        def quiet():
            return not select.select([self], [], [], 0)[0] and all(each.fileno() < 0 for each in self.connections)

        self.release()
        eventually(quiet, what="every caller to have hung up")

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.release()

    def __exit__(self, *_):
        self.close()

    def process_request(self, request, client_address):
        self.connections.append(request)
        super().process_request(request, client_address)

    def react(self, request):
        if "health probe" in (request.header("user-agent") or ""):
            self.probes.append(request)
            return self.probe_answer
        with self._lock:
            self.requests.append(request)
            script = self._scripts.get(request.path) or self._scripts[None]
            answer = script.pop(0) if len(script) > 1 else script[0]
        if callable(answer):
            answer = answer(request)
        if isinstance(answer, int):
            answer = Answer(answer)
        if answer.hold:
            self._released.wait()
        if answer.delay:
            time.sleep(answer.delay)
        return answer


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        # A sender that dies in the middle of a request has sent nothing.
        with contextlib.suppress(OSError, EOFError):
            while True:
                request = self.read_request()
                answer = self.server.react(request)
                if answer.reset:
                    self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    self.rfile.close()
                    self.connection.close()
                    return
                self.connection.sendall(answer.encode(request.method))

    def read_request(self):
        method, target, _ = self.read_line().split(" ")
        lines = (line.partition(":") for line in iter(self.read_line, ""))
        request = Request(method, target, [(name.lower(), value.strip()) for name, _, value in lines], b"")
        if request.header("transfer-encoding") == "chunked":
            request.body = b"".join(iter(self.read_chunk, b""))
        else:
            request.body = self.read_exactly(int(request.header("content-length") or 0))
        return request

    def read_line(self):
        line = self.rfile.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return line.rstrip(b"\r\n").decode("latin-1")

    def read_chunk(self):
        return self.read_exactly(int(self.read_line(), 16) + 2)[:-2]

    def read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise EOFError
        return data
