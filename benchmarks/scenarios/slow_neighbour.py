"""The meter flow while another flow runs one slow transform after another."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.messages import order, reading
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter", "slow-transform")
    slow_door, long_order = farend.door("slow-transform"), order(lines=1500)

    def alone() -> Sample:
        return rig.journalled(farend, lambda: rig.forwarding_rate(farend.door("meter"), reading()))

    def keep_transforming(stop: threading.Event) -> None:
        while not stop.is_set():
            slow_door.send(long_order)

    def beside() -> Sample:
        stop = threading.Event()
        with ThreadPoolExecutor() as threads:
            neighbour = threads.submit(keep_transforming, stop)
            try:
                return alone()
            finally:
                stop.set()
                neighbour.result()

    yield Row("Meter flow beside a slow transform", "Alone", "no stall in the p99", rig.alternate(beside, alone))
