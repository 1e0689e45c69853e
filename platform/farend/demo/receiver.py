"""The demo's far end. It prints what it is sent, and answers as the examples expect."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from flows.journal.terminal import harmless

HOST = "127.0.0.1"

EMPLOYEE_PAGES = {
    "": """{"employees":[{"id":"E1","name":"Ana Pop","changed":"2027-01-01T08:00:00Z","salary":[
{"valid_from":"2027-01-01","value":5200.00},{"valid_from":null,"value":4800.00}]}],"next":"p2"}""",
    "p2": """{"employees":[{"id":"E2","name":"Radu Ionescu","changed":"2027-01-01T09:30:00Z","salary":[
{"valid_from":null,"value":6100.00}]}],"next":null}""",
}


def answer(method: str, target: str) -> tuple[int, str]:
    address = urlsplit(target)
    match method, address.path.split("/")[1:]:
        case "GET", ["hr", "employees"]:
            page = EMPLOYEE_PAGES.get(parse_qs(address.query).get("cursor", [""])[0])
            return (200, page) if page else (400, '{"error":"unknown cursor"}')
        case "GET", ["payroll", "people", person]:
            return (200, '{"id":"E1"}') if person == "E1" else (404, '{"error":"no such person"}')
        case "POST", ["parcels", "v1", "parcels"]:
            return 201, '{"id":"P1"}'
        case "GET", ["parcels", "v1", "parcels", "P1"]:
            return 200, '{"data":{"id":"P1","state":"booked"}}'
    return 200, '{"ok":true}'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def receive(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="backslashreplace")
        sys.stdout.write(harmless(f"receiver: {self.command} {self.path} {body}\n"))
        sys.stdout.flush()
        status, text = answer(self.command, self.path)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = receive

    def log_message(self, format: str, *args: Any) -> None:
        """`receive` has said it already."""


def start_receiver(preferred_port: int) -> str:
    """Serve in a thread, and give the address. Waiting messages are best retried at the address they began with."""
    try:
        server = ThreadingHTTPServer((HOST, preferred_port), Handler)
    except OSError:
        server = ThreadingHTTPServer((HOST, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{HOST}:{server.server_port}"
