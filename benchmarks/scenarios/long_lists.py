"""Whether ten times the items cost about ten times as much."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.load import Target
from benchmarks.messages import items
from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

LONG, SHORT = 100_000, 10_000
FLOWS = {"items-foreach": "`foreach`", "items-append": "`+=`", "items-map": "`map`", "items-template": "A template"}


def time_one(door: Target, count: int) -> Sample:
    message = items(count)
    started = time.perf_counter()
    answer = door.send(message)
    elapsed = time.perf_counter() - started
    if answer.json()["count"] != count:
        raise InvalidRun(f"{door.url} did not go through all {count} items.")
    return Sample(elapsed * 1000, " ms")


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend(*FLOWS)
    for flow, label in FLOWS.items():
        door, before = farend.door(flow), farend.delivered()
        rounds = rig.alternate(partial(time_one, door, LONG), partial(time_one, door, SHORT))
        farend.wait_for_journal(before + 2 * (len(rounds) + 1))
        yield Row(f"{label} over {LONG:,} items", f"{SHORT:,} items", "at most 12x", rounds)
