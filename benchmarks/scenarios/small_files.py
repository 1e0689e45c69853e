"""The meter flow fed by small files, timed from their arrival until the receiver has the last, against the queue."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

FILES = 10_000


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("meter-files", "meter-queued")
    folder = Path(farend.env["FAREND_HOME"]) / "files/bench"
    folder.mkdir(parents=True, exist_ok=True)

    def timed(send: Callable[[], object]) -> Sample:
        before, started = rig.receiver.count(), time.perf_counter()
        send()
        rig.receiver.wait_for(before + FILES)
        return Sample(FILES / (time.perf_counter() - started))

    def from_files() -> Sample:
        batch = folder / "batch"
        batch.mkdir()
        for number in range(FILES):
            (batch / f"{number}.json").write_text(reading().body)
        os.sync()
        # All arrive in one instant, as a new inbox.
        (folder / "inbox").rename(folder / f"used-{time.monotonic_ns()}")
        return timed(lambda: batch.replace(folder / "inbox"))

    def from_callers() -> Sample:
        return timed(lambda: farend.door("meter-queued").send_many(reading(), FILES))

    rounds = rig.alternate(lambda: rig.journalled(farend, from_files), lambda: rig.journalled(farend, from_callers))
    yield Row(f"{FILES:,} small files", "as many queued over HTTP", "0.5x", rounds)
