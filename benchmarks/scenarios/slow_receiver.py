"""Many callers, and a far end that keeps each of them waiting."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

CONNECTIONS, DELAY = 1000, 0.2


def run(rig: Rig) -> Iterator[Row]:
    rig.use_patient_receiver(DELAY)
    farend = rig.farend("meter")
    door = replace(farend.door("meter"), connections=CONNECTIONS)
    # Twice as long as other rounds, since each begins with opening all the connections.
    rounds = rig.alternate(
        lambda: rig.journalled(farend, lambda: rig.forwarding_rate(door, reading(), 2 * rig.seconds)),
        lambda: Sample(CONNECTIONS / DELAY),
    )
    yield Row(f"A receiver that takes 200 ms, {CONNECTIONS:,} connections", "The most possible", "0.8x", rounds)
