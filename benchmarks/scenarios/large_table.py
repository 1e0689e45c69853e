"""The memory that `run_files` needs for a large CSV with `each: row`. FAREND_BENCH_CSV_MB sets the size."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.installation import FAREND
from benchmarks.processes import InvalidRun, megabytes, wait_until
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

ROW_BYTES = 1000
ALLOWED_MB = 100


def run(rig: Rig) -> Iterator[Row]:
    size = int(os.environ.get("FAREND_BENCH_CSV_MB") or rig.sized(500))
    rows = size * 10**6 // ROW_BYTES
    farend = rig.install("large-table")
    inbox = Path(farend.env["FAREND_HOME"]) / "files/bench/inbox"
    table = rig.scratch / "table.csv"
    with table.open("w") as file:
        file.write("id,kwh,note\n")
        file.writelines(f"RO-{number},1234.5,".ljust(ROW_BYTES - 1, "x") + "\n" for number in range(rows))

    with subprocess.Popen([*FAREND, "run_files"], env=os.environ | farend.env) as connector:
        try:
            wait_until(inbox.exists, "run_files to start")
            idle = megabytes(connector.pid, "VmRSS")
            table.rename(inbox / table.name)
            wait_until((inbox / "done" / table.name).exists, "the table to be taken in", 60 + 2 * size)
            extra = megabytes(connector.pid, "VmHWM") - idle
        finally:
            connector.terminate()
    script = "from flows.models import Message; print(Message.objects.count())"
    if (queued := int(farend.command("shell", "--no-imports", "-c", script))) != rows:
        raise InvalidRun(f"The table has {rows} rows, but {queued} messages were queued.")
    rounds = [(Sample(extra, " MB"), Sample(ALLOWED_MB, " MB"))]
    yield Row(f"Extra memory for a {size} MB CSV, by row", "allowed", "under 1x", rounds)
