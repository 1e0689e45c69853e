"""The meter flow through a connector's action, with its input and output checked."""

from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.processes import FILES
from benchmarks.rig import Rig
from benchmarks.table import Row


def run(rig: Rig) -> Iterator[Row]:
    farend, connector, message = rig.install("meter"), FILES / "billing", reading()
    farend.command("connector", "add", str(connector / "manifest.yaml"), "--binding", str(connector / "binding.yaml"))
    farend.command("connection", "add", "bench", "billing", "main", "--base-url", rig.receiver.url)
    farend.command("publish", str(FILES / "meter-action.flow.md"))
    rig.enter_context(farend.running())
    rounds = rig.alternate(
        lambda: rig.journalled(farend, lambda: rig.forwarding_rate(farend.door("meter-action"), message)),
        lambda: rig.journalled(farend, lambda: rig.forwarding_rate(farend.door("meter"), message)),
    )
    yield Row("Meter flow through a checked action", "a plain endpoint", "0.8x", rounds)
