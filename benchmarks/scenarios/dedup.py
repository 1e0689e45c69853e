"""The meter flow, where every request claims a new dedup key."""

from collections.abc import Iterator
from functools import partial

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row

KEYS = {"@UNIQUE@": "Meter flow, dedup keys that count upwards", "@RANDOM@": "Meter flow, random dedup keys"}


def run(rig: Rig) -> Iterator[Row]:
    for key, work in KEYS.items():
        farend, unique = rig.farend("meter-dedup"), reading(key)
        rounds = rig.against_node_red(partial(rig.delivery_rate, farend, "meter-dedup", unique), unique)
        yield Row(work, "Node-RED", "2x", rounds)
