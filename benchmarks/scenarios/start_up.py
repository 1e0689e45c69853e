"""How long a person waits for a command, and for the server."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.processes import FILES
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.install("meter")

    def timed(*arguments: str) -> Sample:
        started = time.perf_counter()
        farend.command(*arguments)
        return Sample(time.perf_counter() - started, " s")

    for work, measure, allowed in (
        ("`farend lint`", partial(timed, "lint", str(FILES / "meter.flow.md")), 0.7),
        ("`farend --help`", partial(timed, "--help"), 0.7),
        ("`up` to the first answer", farend.time_to_first_answer, 3),
    ):
        yield Row(work, "Allowed", "at most 1x", rig.alternate(measure, partial(Sample, allowed, " s")))
