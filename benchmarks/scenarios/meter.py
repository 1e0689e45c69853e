"""Check a key, validate, reshape, call the receiver and return its answer."""

from collections.abc import Iterator
from functools import partial

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row

FLOWS = {"meter": ("Meter flow", "3x, half its p99"), "meter-bearer": ("Meter flow, sending a secret header", "none")}


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend(*FLOWS)
    for flow, (work, goal) in FLOWS.items():
        rounds = rig.against_node_red(partial(rig.delivery_rate, farend, flow, reading()), reading())
        yield Row(work, "Node-RED", goal, rounds)
