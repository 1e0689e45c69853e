"""JSON of 100 kB, reshaped, and of 1 MB, which neither side is asked to parse."""

from collections.abc import Iterator
from functools import partial

from benchmarks.messages import json_order
from benchmarks.rig import Rig
from benchmarks.table import Row

FLOWS = {"reshape": ("100 kB of JSON, reshaped", 10**5), "pass-through": ("1 MB passed through", 10**6)}


def run(rig: Rig) -> Iterator[Row]:
    rig.use_patient_receiver()
    farend = rig.farend(*FLOWS)
    for flow, (work, size) in FLOWS.items():
        message = json_order(size)
        rounds = rig.against_node_red(partial(rig.delivery_rate, farend, flow, message), message, flow)
        yield Row(work, "Node-RED", "2x", rounds)
