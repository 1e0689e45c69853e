"""Starting, keeping and ending worker processes. Idle ones belong to no event loop, so any loop may take one."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from typing import Any

from flows.message.xslt.protocol import FAILED, Param, Sheet, frame, take_frames

MAX_IDLE = 8
MAX_SHEETS = 64  # a worker that holds this many compiled sheets is not kept

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from flows.message.xslt.worker import serve;"
    "serve(sys.argv[1], int(sys.argv[2]))"
)
_SOURCE_ROOT = os.path.abspath(os.path.join(__file__, "../../../.."))

_idle: list["Process"] = []
_idle_lock = threading.Lock()


class Process:
    def __init__(self, engine: str) -> None:
        self.engine = engine
        self.digests: set[bytes] = set()
        self.channel, theirs = socket.socketpair()
        paths = [_SOURCE_ROOT, *map(os.path.abspath, sys.path)]
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START, engine, str(theirs.fileno()), *paths],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Saxon prints messages there, unmasked
                pass_fds=[theirs.fileno()],
                cwd="/",
                env={"TZ": "UTC"},
            )
        self.channel.setblocking(False)

    @classmethod
    def take(cls, sheet: Sheet) -> "Process":
        """An idle worker, at best one that has compiled this sheet; or a new one."""
        with _idle_lock:
            while fitting := [process for process in _idle if process.engine == sheet.engine]:
                process = max(reversed(fitting), key=lambda process: sheet.digest in process.digests)
                _idle.remove(process)
                if process._child.poll() is None:
                    return process
                process.end()
        return cls(sheet.engine)

    def give_back(self) -> None:
        with _idle_lock:
            if len(self.digests) >= MAX_SHEETS:
                self.end()
                return
            _idle.append(self)
            if len(_idle) > MAX_IDLE:
                _idle.pop(0).end()

    def end(self) -> None:
        self.channel.close()
        with self._child:
            self._child.kill()

    def request(self, sheet: Sheet, raw: bytes | None, params: dict[str, Param], timeout: float, size: int) -> bytes:
        """The frame for one job. A sheet travels with its first job only."""
        new_sheet = None if sheet.digest in self.digests else tuple(sheet)
        self.digests.add(sheet.digest)
        return frame(sheet.digest, new_sheet, raw, params, timeout, size)

    @classmethod
    def compile_once(cls, sheet: Sheet, timeout: float) -> tuple[Any, ...]:
        """Have a worker compile a sheet, and wait for its reply."""
        process = cls.take(sheet)
        process.digests.discard(sheet.digest)
        process.channel.settimeout(timeout)
        received = bytearray()
        try:
            process.channel.sendall(process.request(sheet, None, {}, timeout, 0))
            while not (replies := take_frames(received)):
                if not (chunk := process.channel.recv(1 << 16)):
                    raise ConnectionError
                received += chunk
        except OSError:
            process.end()
            return FAILED, f"the stylesheet could not be compiled in {timeout:g}s and the memory allowed"
        if replies[0][0] >= FAILED:
            process.digests.discard(sheet.digest)
        process.channel.setblocking(False)
        process.give_back()
        return replies[0]


@atexit.register
def end_idle() -> None:
    with _idle_lock:
        while _idle:
            _idle.pop().end()
