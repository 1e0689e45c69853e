"""Sending messages: one at a time, or as fast as they are answered (with wrk)."""

import tempfile
import uuid
from dataclasses import dataclass
from functools import cached_property

import httpx

from benchmarks.messages import Message, reading
from benchmarks.processes import FILES, InvalidRun, find_program, output_of, wait_until

CONNECTIONS = 64


@dataclass(frozen=True)
class Load:
    answered: int
    seconds: float
    median_ms: float
    p99_ms: float


@dataclass
class Target:
    url: str
    key: str
    connections: int = CONNECTIONS

    @cached_property
    def client(self) -> httpx.Client:
        return httpx.Client(headers={"Authorization": f"Bearer {self.key}"}, timeout=120, trust_env=False)

    def wait_until_served(self) -> None:
        wait_until(lambda: self._post(reading()).status_code != 404, self.url)

    def send(self, message: Message) -> httpx.Response:
        response = self._post(message)
        if not response.is_success:
            raise InvalidRun(f"{self.url} answered {response.status_code}: {response.text[:500]}")
        return response

    def load(self, message: Message, seconds: int) -> Load:
        report = self._wrk(message, seconds, limit=0).splitlines()[-1]
        answered, duration_us, median_us, p99_us, errors = map(int, report.split())
        if errors or not answered:
            raise InvalidRun(f"{self.url} gave {errors} errors in {answered} answers.")
        return Load(answered, duration_us / 1e6, median_us / 1e3, p99_us / 1e3)

    def send_many(self, message: Message, count: int) -> None:
        """Stops at `count` answers, so up to one more message for each connection is accepted."""
        self._wrk(message, seconds=3600, limit=count)

    def _post(self, message: Message) -> httpx.Response:
        return self.client.post(self.url, content=message.body, headers={"Content-Type": message.content_type})

    def _wrk(self, message: Message, seconds: int, limit: int) -> str:
        wrk = find_program("wrk", "Debian has it under that name.")
        options = ["-t1", f"-c{self.connections}", f"-d{seconds}s", "--timeout", "30s", "-s", str(FILES / "load.lua")]
        with tempfile.NamedTemporaryFile("w") as body:
            body.write(message.body)
            body.flush()
            arguments = [self.key, message.content_type, body.name, f"{uuid.uuid4().hex[:8]}-", str(limit)]
            return output_of([wrk, *options, self.url, "--", *arguments])
