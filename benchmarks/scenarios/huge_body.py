"""The memory that one very large body needs on its way through."""

from collections.abc import Iterator

from benchmarks.messages import json_order, reading
from benchmarks.processes import InvalidRun, megabytes
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample


def run(rig: Rig) -> Iterator[Row]:
    rig.use_patient_receiver()
    farend, message = rig.install("pass-through"), json_order(rig.sized(10**8))
    size = Sample(len(message.body) / 10**6, " MB")

    def extra() -> Sample:
        # A new process each time: its peak is never forgotten.
        with farend.running("run_all") as pid:
            door = farend.door("pass-through")
            door.send(reading())
            idle, before = megabytes(pid, "VmRSS"), rig.receiver.count()
            door.send(message)
            if rig.receiver.count() != before + 1:
                raise InvalidRun("The receiver did not see the body once.")
            return Sample(megabytes(pid, "VmHWM") - idle, " MB")

    rounds = rig.alternate(lambda: rig.journalled(farend, extra), lambda: size)
    yield Row(f"Extra memory for {size.value:.0f} MB passed through", "Its size", "at most 3x", rounds)
