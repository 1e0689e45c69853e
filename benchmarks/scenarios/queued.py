"""The meter flow on the queue, timed from the first request until the receiver has the last message."""

from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter-queued")
    rounds = rig.against_node_red(lambda: rig.queue_rate(farend, "meter-queued", reading()), reading())
    yield Row("Queued, accepted and drained", "Node-RED, synchronous", "1.5x", rounds)
