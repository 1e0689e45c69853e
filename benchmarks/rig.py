"""What a scenario is given: servers that stop when it ends, and the method of measuring."""

import os
import secrets
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.installation import Installation
from benchmarks.load import Load, Target
from benchmarks.messages import Message
from benchmarks.node_red import Peer, start_node_red
from benchmarks.processes import InvalidRun, NotSetUp
from benchmarks.receiver import Receiver, start_patient_receiver, start_receiver
from benchmarks.table import Sample, summary

Measure = Callable[[], Sample]


class Rig(ExitStack):
    """`seconds` is how long the measurement that is under way should take."""

    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.options = options
        self.rounds: int = options.rounds
        self.seconds: int = options.seconds
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="farend-bench-")))

    @cached_property
    def receiver(self) -> Receiver:
        return self.enter_context(start_receiver(self.scratch))

    def use_patient_receiver(self, delay: float = 0) -> None:
        """Call this before anything is started. nginx would answer before it had read a large body."""
        self.receiver = self.enter_context(start_patient_receiver(self.scratch, delay))

    def sized(self, amount: int) -> int:
        return max(1, amount // 100) if self.options.small else amount

    @cached_property
    def node_red(self) -> Peer:
        return self.enter_context(start_node_red(self.scratch, self.receiver.url))

    def install(self, *flows: str, receiver_url: str | None = None, postgres: bool = False) -> Installation:
        """A stopped installation with these flows of `files/` published."""
        home = Path(tempfile.mkdtemp(prefix="farend-", dir=self.scratch))
        return Installation(home, flows, receiver_url or self.receiver.url, self._new_database() if postgres else "")

    def _new_database(self) -> str:
        if not (server := os.environ.get("FAREND_BENCH_POSTGRES")):
            raise NotSetUp("Set FAREND_BENCH_POSTGRES to the address of a server on which it may make databases.")
        import psycopg

        name = f"farend_bench_{secrets.token_hex(6)}"
        connection = self.enter_context(psycopg.connect(server, autocommit=True))
        connection.execute(f"CREATE DATABASE {name}")
        self.callback(connection.execute, f"DROP DATABASE {name} WITH (FORCE)")
        return urlsplit(server)._replace(path=f"/{name}").geturl()

    def farend(self, *flows: str, receiver_url: str | None = None, postgres: bool = False) -> Installation:
        installation = self.install(*flows, receiver_url=receiver_url, postgres=postgres)
        self.enter_context(installation.running())
        return installation

    def alternate(self, ours: Measure, theirs: Measure, jit: bool = False) -> list[tuple[Sample, Sample]]:
        """Measures the two in turn. The first pair is the warm-up, and is dropped. Only a `jit` needs a long one."""
        warm_up = self.options.warm_up if jit else min(self.options.warm_up, self.options.seconds)
        pairs = []
        for number in range(self.rounds + 1):
            self.seconds = self.options.seconds if number else warm_up
            mine, other = ours(), theirs()
            label = f"round {number}" if number else "warm-up"
            print(f"  {label}: {summary([mine])} against {summary([other])}", file=sys.stderr)
            pairs.append((mine, other))
        return pairs[1:]

    def forwarded(self, target: Target, message: Message, seconds: int = 0) -> Load:
        """Each request that is answered must have reached the receiver."""
        before = self.receiver.count()
        load = target.load(message, seconds or self.seconds)
        if (seen := self.receiver.count() - before) < load.answered:
            raise InvalidRun(f"{target.url} answered {load.answered} requests, but the receiver saw {seen}.")
        return load

    def forwarding_rate(self, target: Target, message: Message, seconds: int = 0) -> Sample:
        load = self.forwarded(target, message, seconds)
        return Sample(load.answered / load.seconds, p99_ms=load.p99_ms)

    def delivery_rate(self, farend: Installation, flow: str, message: Message) -> Sample:
        return self.journalled(farend, lambda: self.forwarding_rate(farend.door(flow), message))

    def queue_rate(self, farend: Installation, flow: str, message: Message) -> Sample:
        """From the first request until the receiver has the last message."""

        def accepted_and_drained() -> Sample:
            before, started = self.receiver.count(), time.perf_counter()
            load = farend.door(flow).load(message, self.seconds)
            self.receiver.wait_for(before + load.answered)
            return Sample(load.answered / (time.perf_counter() - started), p99_ms=load.p99_ms)

        return self.journalled(farend, accepted_and_drained)

    def journalled(self, farend: Installation, measure: Measure) -> Sample:
        """Measures, and checks that the journal has a row for each request that the receiver saw."""
        requests, rows = self.receiver.count_when_quiet(), farend.delivered()
        sample = measure()
        farend.wait_for_journal(rows + self.receiver.count_when_quiet() - requests)
        return sample

    def against_node_red(self, ours: Measure, message: Message, flow: str = "meter") -> list[tuple[Sample, Sample]]:
        theirs = self.node_red.door(flow)
        return self.alternate(ours, lambda: self.forwarding_rate(theirs, message), jit=True)
