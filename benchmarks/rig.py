"""What a scenario is given: servers that stop when it ends, and the method of measuring."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from benchmarks.installation import Installation
from benchmarks.load import Target
from benchmarks.messages import Message
from benchmarks.node_red import start_node_red
from benchmarks.processes import InvalidRun
from benchmarks.receiver import Receiver, start_receiver
from benchmarks.table import Sample, summary

Measure = Callable[[], Sample]


class Rig(ExitStack):
    def __init__(self, rounds: int, seconds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.seconds = seconds
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="farend-bench-")))

    @cached_property
    def receiver(self) -> Receiver:
        return self.enter_context(start_receiver(self.scratch))

    @cached_property
    def node_red(self) -> Target:
        return self.enter_context(start_node_red(self.scratch, self.receiver.url))

    def install(self, *flows: str, receiver_url: str | None = None) -> Installation:
        """A stopped installation with these flows of `files/` published."""
        home = Path(tempfile.mkdtemp(prefix="farend-", dir=self.scratch))
        return Installation(home, flows, receiver_url or self.receiver.url)

    def farend(self, *flows: str, receiver_url: str | None = None) -> Installation:
        installation = self.install(*flows, receiver_url=receiver_url)
        self.enter_context(installation.running())
        return installation

    def alternate(self, ours: Measure, theirs: Measure) -> list[tuple[Sample, Sample]]:
        """Measures the two in turn. The first pair is the warm-up, and is dropped."""
        pairs = []
        for number in range(self.rounds + 1):
            mine, other = ours(), theirs()
            label = f"round {number}" if number else "warm-up"
            print(f"  {label}: {summary([mine])} against {summary([other])}", file=sys.stderr)
            pairs.append((mine, other))
        return pairs[1:]

    def forwarding_rate(self, target: Target, message: Message) -> Sample:
        """Answers a second, each of which must have reached the receiver."""
        before = self.receiver.count()
        load = target.load(message, self.seconds)
        if (seen := self.receiver.count() - before) < load.answered:
            raise InvalidRun(f"{target.url} answered {load.answered} requests, but the receiver saw {seen}.")
        return Sample(load.answered / load.seconds, p99_ms=load.p99_ms)

    def journalled(self, farend: Installation, measure: Measure) -> Sample:
        """Measures, and checks that the journal has a row for each request that the receiver saw."""
        rows, requests = farend.delivered(), self.receiver.count()
        sample = measure()
        farend.wait_for_journal(rows + self.receiver.count() - requests)
        return sample

    def against_node_red(self, farend: Installation, ours: Measure, message: Message) -> list[tuple[Sample, Sample]]:
        return self.alternate(
            lambda: self.journalled(farend, ours), lambda: self.forwarding_rate(self.node_red, message)
        )
