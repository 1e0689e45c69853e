"""Small things that tests of every kind use."""

import socket
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"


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
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
