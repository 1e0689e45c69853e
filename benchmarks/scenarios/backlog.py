"""Whether the queue drains as fast when it is long."""

import time
from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

LONG, SHORT = 200_000, 2_000
START_UP = 300  # Messages left out of the timing, while the worker opens its connections.


class Backlog:
    def __init__(self, rig: Rig, length: int) -> None:
        self.rig = rig
        self.farend = rig.install("meter-queued")
        self.missing = length

    def drain_rate(self) -> Sample:
        with self.farend.running("run_web"):  # No worker runs, so the messages wait.
            self.farend.door("meter-queued").send_many(reading(), self.missing)
        before = self.rig.receiver.count()
        sample = self.rig.journalled(self.farend, self.drain)
        self.missing = self.rig.receiver.count() - before
        return sample

    def drain(self) -> Sample:
        receiver = self.rig.receiver
        before = receiver.count()
        with self.farend.running():
            receiver.wait_for(before + START_UP)
            first, started = receiver.count(), time.perf_counter()
            if first - before > SHORT * 0.75:
                raise InvalidRun("Too much of the queue had drained before the timing began.")
            receiver.wait_for(before + SHORT)
            return Sample((receiver.count() - first) / (time.perf_counter() - started))


def run(rig: Rig) -> Iterator[Row]:
    rounds = rig.alternate(Backlog(rig, LONG).drain_rate, Backlog(rig, SHORT).drain_rate)
    yield Row(f"Draining with {LONG:,} waiting", f"{SHORT:,} waiting", "0.8x", rounds)
