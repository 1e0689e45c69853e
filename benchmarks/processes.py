"""Starting, awaiting and stopping the programs under test."""

import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

FILES = Path(__file__).parent / "files"


class InvalidRun(Exception):
    """Something went wrong, so the figures would mean nothing."""


class NotSetUp(Exception):
    """A scenario needs something that is optional. The message says how to provide it."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def find_program(name: str, advice: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        raise InvalidRun(f"{name} is not installed. {advice}")
    return path


def output_of(command: Sequence[str | Path], env: Mapping[str, str] | None = None, stdin: str | None = None) -> str:
    env = {**os.environ, **(env or {})}
    done = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InvalidRun(f"{' '.join(map(str, command))} failed: {done.stderr or done.stdout}")
    return done.stdout.strip()


def wait_until(condition: Callable[[], bool], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise InvalidRun(f"Waited {seconds:.0f} s for {what}.")
        time.sleep(0.01)


@contextmanager
def serving(
    command: Sequence[str | Path], ready_url: str, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[int]:
    """Runs a server for the length of the block, which begins once `ready_url` answers. Gives its process id."""
    with log.open("ab") as output:
        process = subprocess.Popen(command, env={**os.environ, **(env or {})}, stdout=output, stderr=output)

    def ready() -> bool:
        if process.poll() is not None:
            raise InvalidRun(f"{log.stem} stopped: {log.read_text()[-2000:]}")
        try:
            return not client.get(ready_url).is_server_error
        except httpx.TransportError:
            return False

    try:
        with httpx.Client(trust_env=False) as client:
            wait_until(ready, f"{log.stem} to start")
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def megabytes(pid: int, figure: str, file: str = "status") -> float:
    [kibibytes] = re.findall(rf"(?m)^{figure}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text())
    return int(kibibytes) * 1024 / 10**6


def family_megabytes(pid: int) -> float:
    """The PSS of a process and all that it started. A page that several processes share is split among them."""
    total = 0.0
    with suppress(OSError, ValueError):  # It has just ended.
        total += megabytes(pid, "Pss", "smaps_rollup")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(family_megabytes(int(child)) for child in children.read_text().split())
    return total
