"""A fresh Farend, set up and run through its commands, with default settings."""

import secrets
import sqlite3
import sys
import time
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from benchmarks.load import Target
from benchmarks.messages import reading
from benchmarks.processes import FILES, free_port, output_of, serving, wait_until
from benchmarks.table import Sample

FAREND = [sys.executable, str(Path(__file__).parent.parent / "manage.py")]


class Installation:
    def __init__(self, home: Path, flows: tuple[str, ...], receiver_url: str, database_url: str = "") -> None:
        self.env = {"FAREND_HOME": str(home)} | ({"DATABASE_URL": database_url} if database_url else {})
        self.log = home.with_suffix(".log")
        self.port = free_port()
        self.grpc_port = free_port()
        self.command("migrate")
        self.command("tenant", "add", "bench", "--allow", "127.0.0.1")
        self.command("config", "set", "bench", "RECEIVER", receiver_url)
        self.command("config", "set", "bench", "API_TOKEN", "--secret", stdin=secrets.token_urlsafe(24))
        self.key = self.command("key", "add", "bench")
        self.command("publish", *(str(FILES / f"{flow}.flow.md") for flow in flows))

    def command(self, *arguments: str, stdin: str | None = None) -> str:
        return output_of([*FAREND, *arguments], self.env, stdin)

    def running(self, role: str = "up") -> AbstractContextManager[int]:
        ready_url = f"http://127.0.0.1:{self.port}/readyz"
        grpc = ["--grpc-port", str(self.grpc_port)] if role in ("up", "run_all") else []
        return serving([*FAREND, role, "--port", str(self.port), *grpc], ready_url, self.log, self.env)

    def door(self, flow: str) -> Target:
        return Target(f"http://127.0.0.1:{self.port}/in/bench/{flow}", self.key)

    def delivered(self) -> int:
        """How many deliveries the journal shows as delivered."""
        return int(self.sql("SELECT count(*) FROM flows_delivery WHERE outcome = 'delivered'")[0][0])

    def sql(self, statement: str) -> list[Any]:
        database: Any
        if url := self.env.get("DATABASE_URL"):
            import psycopg

            database = psycopg.connect(url, autocommit=True)
        else:
            database = sqlite3.connect(
                Path(self.env["FAREND_HOME"]) / "farend.sqlite3", timeout=20, isolation_level=None
            )
        with closing(database):
            cursor = database.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def wait_for_journal(self, delivered: int) -> None:
        """A queued delivery's row lands a moment after the receiver saw it."""
        wait_until(lambda: self.delivered() >= delivered, "the journal to cover every answer", 30)

    def time_to_first_answer(self) -> Sample:
        """From starting `up` until the meter flow has delivered a message."""
        door, started = self.door("meter"), time.perf_counter()
        with self.running(), door.client:
            door.send(reading())
            return Sample(time.perf_counter() - started, " s")
