"""The largest OpenAPI sample, from its import to a published flow, beside a command that has next to nothing to do."""

import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

SPEC = Path(__file__).parents[3] / "shared/data/openapi/twilio_messaging_v1.json"
FLOW = "flow: {name}\ntenant: bench\neffects: [connector]\n\n## Step: list\naction: {name}.ListService\n"


def run(rig: Rig) -> Iterator[Row]:
    if not SPEC.exists():
        raise InvalidRun(f"{SPEC} is not there.")
    farend = rig.install("order")

    def timed(*arguments: str | Path) -> Sample:
        started = time.perf_counter()
        farend.command(*map(str, arguments))
        return Sample(time.perf_counter() - started, " s")

    def imported(name: str) -> Sample:
        return timed("connector", "import", SPEC, "--name", name, "--out", rig.scratch / name)

    def added(name: str) -> Sample:
        folder = rig.scratch / name
        return timed("connector", "add", folder / "manifest.yaml", "--binding", folder / "binding.yaml")

    def published(name: str) -> Sample:
        secrets = ("--secret", "username=bench", "--secret", "password=benchmark")
        farend.command("connection", "add", "bench", name, "local", "--base-url", rig.receiver.url, *secrets)
        flow = rig.scratch / f"{name}.flow.md"
        flow.write_text(FLOW.format(name=name))
        return timed("publish", flow)

    stages = {
        "Importing 490 kB of OpenAPI": imported,
        "Adding that connector": added,
        "Publishing against it": published,
    }
    for work, stage in stages.items():
        names = (f"large{number}" for number in count())
        rounds = rig.alternate(lambda: stage(next(names)), lambda: timed("tenant", "list"))  # noqa: B023
        yield Row(work, "`tenant list`", "under 5 s", rounds)
