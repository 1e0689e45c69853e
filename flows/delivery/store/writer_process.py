"""A process that commits for a busy node. A thread would take the interpreter from the deliveries at each statement.

It holds no state but its connection, does one batch at a time, and ends when its node does. If it gives no sign of life
it is killed, which costs only time: see `handover`.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from secrets import token_hex
from typing import Any, cast

import django
from django.conf import settings
from django.db import DatabaseError, connection

from flows.delivery.store.handover import Prepared, commit_marked, process_name
from flows.delivery.store.session import speed_up_binding
from flows.delivery.store.tally import TALLY
from flows.delivery.store.transaction import Groups, is_outage

log = logging.getLogger(__name__)
# Copying a larger job would cost more time and memory than the process saves.
LARGEST_JOB = 8 * 2**20
_LENGTH = struct.Struct("<Q")
# So many pulses may be missed before it counts as silent, and before it is killed.
_SILENT, _STUCK = 4, 12
# Gets what the process last said of its batch, and whether that stands.
Then = Callable[[Prepared | None, bool], None]


def _pulse_seconds() -> float:
    """A stuck process is gone after 3 s, and in any case before the leases that wait behind it run out."""
    return float(min(3, settings.FAREND_LEASE / 2) / _STUCK)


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
        self.name = process_name(), f"writer {token_hex(4)}"
        self._transport: asyncio.Transport | None = None
        self._ready = False
        self._missed = 0
        self._ended = asyncio.Event()
        self._received = bytearray()
        self._prepared: Prepared | None = None
        self._then: Then | None = None

    @property
    def silent(self) -> bool:
        return self._missed >= _SILENT and (self._ready or self._then is not None)

    async def run(self) -> None:
        """Returns when the process has ended. Cancelling this ends it too."""
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with theirs:
            env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            child = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=theirs.fileno(), env=env)
        try:
            await loop.connect_accepted_socket(lambda: self, ours)
            while not self._ended.is_set():
                # Pulses are counted rather than seconds, since this process may be the one that stood still.
                await asyncio.sleep(_pulse_seconds())
                self._missed += 1
                if self._ready and self._missed >= _STUCK:
                    log.error("The writer's process %d is stopped or hangs, and is replaced.", child.pid)
                    self._ready = False
                    child.kill()
        finally:
            self._ready = False
            child.kill()
            child.wait()

    def offer(self, groups: Groups, serial: bool, then: Then) -> bool:
        """False if the process cannot take this batch."""
        if not self._ready or self._transport is None:
            return False
        job = _Pieces()
        try:
            pickle.dump((groups, serial, self.name), job, pickle.HIGHEST_PROTOCOL)
        except (_TooLarge, pickle.PicklingError, TypeError, AttributeError):  # the last two are pickle's too
            return False
        self._then = then
        self._transport.writelines(job)
        return True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        received, self._missed = self._received, 0
        received += data
        while len(received) >= _LENGTH.size and len(received) >= (
            end := _LENGTH.size + _LENGTH.unpack_from(received)[0]
        ):
            news, content = pickle.loads(memoryview(received)[_LENGTH.size : end])
            del received[:end]
            if news == "ready":
                self._ready = True
            elif news == "prepared":
                self._prepared = content
            elif news != "pulse":
                TALLY.put_back(content)
                self._hand_over(news == "done")

    def connection_lost(self, exc: Exception | None) -> None:
        """All that the process said has been read by now, and it can commit no more."""
        self._ready = False
        self._ended.set()
        self._hand_over(False)

    def _hand_over(self, stands: bool) -> None:
        then, prepared, self._then, self._prepared = self._then, self._prepared, None, None
        if then is not None:
            then(prepared, stands)


class _Child:
    """`may_wait` is set while it has no batch, or has only the disk to wait for."""

    def __init__(self) -> None:
        self.channel = socket.socket(fileno=sys.stdin.fileno())
        self.sending = threading.Lock()
        self.may_wait = True

    def serve(self) -> None:
        jobs = self.channel.makefile("rb", 2**18)
        threading.Thread(target=self._pulse, daemon=True).start()
        self._tell("ready")
        while True:
            groups, serial, name = pickle.load(jobs)
            news, self.may_wait = "done", False
            try:
                commit_marked(groups, serial, name, self._prepared)
            except Exception as error:
                if is_outage(error):
                    return  # The trouble may be its alone.
                news = "failed"
            self.may_wait = True
            self._tell(news, TALLY.take())

    def _prepared(self, prepared: Prepared) -> None:
        self._tell("prepared", prepared)
        self.may_wait = True

    def _pulse(self) -> None:
        """Waiting for a lock or for PostgreSQL is polling, so a main thread that uses no time at all hangs."""
        main, used = threading.main_thread().ident or 0, 0.0
        clock = time.pthread_getcpuclockid(main) if sys.platform == "linux" else time.CLOCK_MONOTONIC
        with suppress(OSError):
            while True:
                time.sleep(_pulse_seconds())
                before, used = used, time.clock_gettime(clock)
                if self.may_wait or used > before:
                    self._tell("pulse")

    def _tell(self, news: str, content: Any = None) -> None:
        data = pickle.dumps((news, content), pickle.HIGHEST_PROTOCOL)
        with self.sending:
            self.channel.sendall(_LENGTH.pack(len(data)) + data)


def _serve() -> None:
    # A signal to the whole group must leave the node time to finish its deliveries.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    django.setup()
    # Only then is it ready, so no job waits for an import or meets a database that has no room for it.
    import_module("flows.delivery.worker")
    speed_up_binding()
    try:
        connection.ensure_connection()
    except DatabaseError:
        return
    gc.freeze()
    gc.set_threshold(20_000)
    with suppress(ConnectionError, EOFError, pickle.UnpicklingError):
        _Child().serve()


if __name__ == "__main__":
    _serve()
