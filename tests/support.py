"""Small things that tests of every kind use."""

import contextlib
import random
import socket
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
# Below those that systems give to a connection, or to whoever asks for port 0.
PORTS = range(20_000, 28_000)


def eventually(check, timeout=20, what=None):
    """Wait until `check()` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := check()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what or check}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def free_port():
    """A TCP port that no other test gets while this process lives. The UDP port of the same number is the lock."""
    for port in random.SystemRandom().sample(PORTS, 100):
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as lock:
            lock.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            lock.detach()
            return port
    raise OSError(f"no port in {PORTS} is free")
