"""The three meter flows on PostgreSQL, whose server shares the machine, beside the same on SQLite."""

from collections.abc import Iterator
from functools import partial

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row


def run(rig: Rig) -> Iterator[Row]:
    kinds = {
        "meter": ("Meter flow", rig.delivery_rate, reading()),
        "meter-dedup": ("A unique dedup key", rig.delivery_rate, reading("@UNIQUE@")),
        "meter-queued": ("Queued, accepted and drained", rig.queue_rate, reading()),
    }
    postgres, sqlite = rig.farend(*kinds, postgres=True), rig.farend(*kinds)
    for flow, (work, rate, message) in kinds.items():
        rounds = rig.alternate(partial(rate, postgres, flow, message), partial(rate, sqlite, flow, message))
        yield Row(f"{work}, on PostgreSQL", "SQLite", "0.5x", rounds)
