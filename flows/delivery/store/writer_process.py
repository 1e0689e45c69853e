"""A process that commits for a busy node. A thread would take the interpreter from the deliveries at each statement.

It holds no state but its connection, does one job at a time, and ends when its node does.
"""

import asyncio
import gc
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, cast

import django
from django.db import DatabaseError, connection

# Copying a larger job would cost more time and memory than the process saves.
LARGEST_JOB = 8 * 2**20
_LENGTH = struct.Struct("<Q")


class _TooLarge(Exception):
    pass


class _Pieces(list[bytes]):
    """A file for pickle, which hands large values over without copying them."""

    size = 0

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self.size > LARGEST_JOB:
            raise _TooLarge
        self.append(data)


class WriterProcess(asyncio.Protocol):
    def __init__(self) -> None:
        self._transport: asyncio.Transport | None = None
        self._ready = False
        self._ended = asyncio.Event()
        self._received = bytearray()
        self._then: Callable[[Any], None] | None = None

    async def run(self) -> None:
        """Returns when the process has ended. Cancelling this ends it too."""
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with theirs:
            env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            child = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=theirs.fileno(), env=env)
        try:
            await loop.connect_accepted_socket(lambda: self, ours)
            await self._ended.wait()
        finally:
            self.end()
            child.kill()
            child.wait()

    def end(self) -> None:
        self._ready = False
        self._ended.set()

    def offer(self, work: Callable[..., Any], arguments: tuple[Any, ...], then: Callable[[Any], None]) -> bool:
        """False if the process cannot take this job. `then` gets the result, or None if the process dies first."""
        if not self._ready or self._transport is None:
            return False
        job = _Pieces()
        try:
            pickle.dump((work, arguments), job, pickle.HIGHEST_PROTOCOL)
        except (_TooLarge, pickle.PicklingError, TypeError, AttributeError):  # the last two are pickle's too
            return False
        self._then = then
        self._transport.writelines(job)
        return True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        if len(received) >= _LENGTH.size and len(received) == _LENGTH.size + _LENGTH.unpack_from(received)[0]:
            self._received, self._ready = bytearray(), not self._ended.is_set()
            self._hand_over(pickle.loads(memoryview(received)[_LENGTH.size :]))

    def connection_lost(self, exc: Exception | None) -> None:
        self.end()
        self._hand_over(None)

    def _hand_over(self, result: Any) -> None:
        then, self._then = self._then, None
        if then is not None:
            then(result)


def _serve() -> None:
    # A signal to the whole group must leave the node time to finish its deliveries.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    django.setup()
    # Its first reply says that it is ready, so no job waits for an import or meets a database that has no room for it.
    import_module("flows.delivery.worker")
    import_module("flows.delivery.store.session").speed_up_binding()
    try:
        connection.ensure_connection()
    except DatabaseError:
        return
    gc.freeze()
    gc.set_threshold(20_000)
    channel = socket.socket(fileno=sys.stdin.fileno())
    jobs, result = channel.makefile("rb", 2**18), None
    with suppress(ConnectionError, EOFError, pickle.UnpicklingError):
        while True:
            reply = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
            channel.sendall(_LENGTH.pack(len(reply)) + reply)
            work, arguments = pickle.load(jobs)
            result = work(*arguments)


if __name__ == "__main__":
    _serve()
