"""The meter flow on the queue, timed from the first request until the receiver has the last message."""

import time
from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter-queued")

    def accepted_and_drained() -> Sample:
        before, started = rig.receiver.count(), time.perf_counter()
        load = farend.door("meter-queued").load(reading(), rig.seconds)
        rig.receiver.wait_for(before + load.answered)
        return Sample(load.answered / (time.perf_counter() - started), p99_ms=load.p99_ms)

    rounds = rig.against_node_red(farend, accepted_and_drained, reading())
    yield Row("Queued, accepted and drained", "Node-RED, synchronous", "1.5x", rounds)
