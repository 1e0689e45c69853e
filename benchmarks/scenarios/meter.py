"""Check a key, validate, reshape, call the receiver and return its answer."""

from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter")
    rounds = rig.against_node_red(lambda: rig.delivery_rate(farend, "meter", reading()), reading())
    yield Row("Meter flow", "Node-RED", "3x, half its p99", rounds)
