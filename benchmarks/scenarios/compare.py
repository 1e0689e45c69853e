"""Whether running deliveries again through `compare` is as quick as making them was. The command's start counts."""

import time
from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.processes import FILES, InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

COUNT = 10_000


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter")

    def deliver() -> Sample:
        return rig.forwarding_rate(farend.door("meter"), reading())

    def compare() -> Sample:
        started = time.perf_counter()
        printed = farend.command("compare", str(FILES / "meter.flow.md"), "--last", str(COUNT))
        if f"Compared {COUNT:,} deliveries" not in printed:
            raise InvalidRun(printed)
        return Sample(COUNT / (time.perf_counter() - started))

    farend.door("meter").send_many(reading(), COUNT)
    yield Row(f"compare --last {COUNT}", "delivering them", "1x", rig.alternate(compare, deliver))
