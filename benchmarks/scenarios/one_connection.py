"""The meter flow for a lone caller, who waits for every sync to disk."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.load import Target
from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter")

    def wait_at(door: Target) -> Sample:
        return Sample(rig.forwarded(replace(door, connections=1), reading()).median_ms, " ms")

    rounds = rig.alternate(
        lambda: rig.journalled(farend, lambda: wait_at(farend.door("meter"))),
        lambda: wait_at(rig.node_red.door("meter")),
        jit=True,
    )
    yield Row("One connection, median wait", "Node-RED", "at most 2x", rounds)
