"""The memory (PSS) of all of `up` under the meter load, and whether it stays flat for `--soak` seconds."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.load import Target
from benchmarks.messages import reading
from benchmarks.processes import family_megabytes, wait_until
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample


def run(rig: Rig) -> Iterator[Row]:
    farend, peer = rig.install("meter"), rig.node_red
    pid, door = rig.enter_context(farend.running()), farend.door("meter")
    wait_until(lambda: bool(farend.sql("SELECT 1 FROM flows_heartbeat WHERE role = 'jobs'")), "the background jobs")

    def readings(server: int, target: Target, seconds: int = 0) -> list[float]:
        with ThreadPoolExecutor() as threads:
            load, found = threads.submit(rig.forwarded, target, reading(), seconds), []
            while not load.done():
                found.append(family_megabytes(server))
                time.sleep(0.25)
            load.result()
        return found

    rounds = rig.alternate(
        lambda: rig.journalled(farend, lambda: Sample(max(readings(pid, door)), " MB")),
        lambda: Sample(max(readings(peer.pid, peer.door("meter"))), " MB"),
        jit=True,
    )
    yield Row("Memory of all of `up` under load", "Node-RED", "under 1x", rounds)

    soak = readings(pid, door, rig.options.soak)
    fifth = max(1, len(soak) // 5)
    ends = (Sample(median(soak[-fifth:]), " MB"), Sample(median(soak[:fifth]), " MB"))
    yield Row(f"The same, in the last fifth of {rig.options.soak} s", "The first fifth", "flat", [ends])
