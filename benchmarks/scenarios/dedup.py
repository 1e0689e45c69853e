"""The meter flow, where every request claims a new dedup key."""

from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter-dedup")
    unique = reading("@UNIQUE@")
    rounds = rig.against_node_red(lambda: rig.delivery_rate(farend, "meter-dedup", unique), unique)
    yield Row("Meter flow, a unique dedup key", "Node-RED", "2x", rounds)
