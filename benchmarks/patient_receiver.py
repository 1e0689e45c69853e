"""A receiver that reads the whole request, waits, and then answers: python patient_receiver.py PORT SECONDS"""

import asyncio
import sys
from typing import Any

import httptools
import uvloop

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
OK = b'{"ok":true}'
PORT, DELAY = int(sys.argv[1]), float(sys.argv[2])


class Connection(asyncio.Protocol):
    requests = 0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_message_complete(self) -> None:
        Connection.requests += 1
        if self.parser.get_method() == b"GET":
            self.answer(b"\n\n0 0 %d" % Connection.requests)  # Laid out as nginx's status page is.
        else:
            asyncio.get_running_loop().call_later(DELAY, self.answer, OK)

    def answer(self, body: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(HEAD % len(body) + body)


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", PORT, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
