import asyncio
import socket
from unittest.mock import Mock

import pytest
import uvloop
from uvicorn import Config
from uvicorn.server import ServerState

from farend.protocol import IDLE_LOOKS, Protocol

START = b"POST / HTTP/1.1\r\nhost: a\r\n"
CHUNKED = START + b"transfer-encoding: chunked\r\n\r\n"
PIECE = b"a" * 0x4000


async def waiting(request, *_):
    await asyncio.Event().wait()


@pytest.fixture(params=[None, waiting], ids=["page", "door"], autouse=True)
def _kind_of_path(request, monkeypatch):
    monkeypatch.setattr(waiting, "door_for", lambda path: request.param, raising=False)


def written_after(first, repeated):
    async def feed():
        transport = Mock(**{"get_extra_info.return_value": None})
        protocol = Protocol(Config(waiting, log_config=None, ws="none", proxy_headers=False), ServerState(), {})
        protocol.connection_made(transport)
        for data in (first, *[repeated] * 6):
            protocol.data_received(data)
        return b"".join(call.args[0] for call in transport.write.call_args_list), transport.close.called

    return asyncio.run(feed())


@pytest.mark.parametrize("first", [START, CHUNKED + b"1\r\na\r\n0\r\n"], ids=["headers", "trailers"])
def test_fields_without_end_are_refused(first):
    written, closed = written_after(first, b"x: " + PIECE + b"\r\n")
    assert written.startswith(b"HTTP/1.1 431 ") and closed


def test_a_long_body_does_not_count_as_a_head():
    assert written_after(CHUNKED, b"4000\r\n" + PIECE + b"\r\n") == (b"", False)


def test_nothing_more_is_read_while_requests_wait_their_turn():
    async def feed():
        transport = Mock(**{"get_extra_info.return_value": None, "is_closing.return_value": False})
        protocol = Protocol(Config(waiting, log_config=None, ws="none", proxy_headers=False), ServerState(), {})
        protocol.connection_made(transport)
        protocol.data_received((START + b"\r\n") * 4)
        resumed = []
        for _ in range(3):
            protocol.on_response_complete()
            resumed.append(transport.resume_reading.called)
        return resumed

    assert asyncio.run(feed()) == [False, False, True]


@pytest.mark.parametrize("reads", [False, True])
def test_a_caller_that_takes_none_of_its_answer_is_dropped(reads):
    async def look():
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        protocol = Protocol(Config(waiting, log_config=None, ws="none", proxy_headers=False), ServerState(), {})
        transport, _ = await loop.connect_accepted_socket(lambda: protocol, ours)
        transport.write(bytes(2**24))
        with theirs:
            for _ in range(IDLE_LOOKS + 2):
                protocol.close_if_idle()
                if reads:
                    theirs.recv(2**20)
                await asyncio.sleep(0.01)
            kept = protocol in protocol.connections
            transport.abort()
        return kept

    assert uvloop.run(look()) == reads
