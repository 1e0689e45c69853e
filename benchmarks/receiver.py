"""The far end, which counts: nginx, or where it must wait or read a large body first, `patient_receiver`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.processes import FILES, find_program, free_port, serving, wait_until


class Receiver:
    def __init__(self, url: str, client: httpx.Client) -> None:
        self.url = url
        self.client = client
        self.own_requests = 0

    def count(self) -> int:
        """Requests so far, without those that ask for this count."""
        self.own_requests += 1
        accepts_handled_requests = self.client.get(f"{self.url}/status").text.splitlines()[2]
        return int(accepts_handled_requests.split()[2]) - self.own_requests

    def count_when_quiet(self, pause: float = 0.25) -> int:
        """A server still sends what it had begun when its round ended."""
        seen = None
        while seen != (seen := self.count()):
            time.sleep(pause)
        return seen

    def wait_for(self, count: int) -> None:
        wait_until(lambda: self.count() >= count, "the receiver to see every message that was answered", 600)


@contextmanager
def start_receiver(scratch: Path) -> Iterator[Receiver]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    config = scratch / "nginx.conf"
    config.write_text((FILES / "nginx.conf").read_text().replace("@PORT@", str(port)))
    nginx = find_program("nginx", "Debian has it as nginx-light.")
    command = [nginx, "-e", "stderr", "-p", str(scratch), "-c", str(config)]
    with serving(command, f"{url}/status", scratch / "nginx.log"), httpx.Client(trust_env=False) as client:
        yield Receiver(url, client)


@contextmanager
def start_patient_receiver(scratch: Path, delay: float) -> Iterator[Receiver]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, str(FILES.parent / "patient_receiver.py"), str(port), str(delay)]
    with serving(command, f"{url}/status", scratch / "receiver.log"), httpx.Client(trust_env=False) as client:
        yield Receiver(url, client)
