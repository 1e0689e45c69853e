"""How many deliveries one connection can commit when nothing else runs, beside what one process delivers."""

import os
from collections.abc import Iterator
from functools import partial

from benchmarks.installation import Installation
from benchmarks.messages import reading
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

# Copies of a real delivery's row, in batches of 64. With a dedup key, each is first claimed in a commit of its own.
COMMITS = """
import os, time
from flows.delivery.ids import new_id
from flows.delivery.queue.admission import Admission, admit
from flows.delivery.queue.settlement import NextState, Settlement, settle
from flows.delivery.store.session import speed_up_binding, writing
from flows.delivery.store.sql import JournalRow
from flows.models import Delivery

speed_up_binding()
detail = bytes(Delivery.objects.earliest("id").detail)
done, count, started = NextState("done", 1e6, "delivered", None, bytes(150), None, False), 0, time.perf_counter()
while time.perf_counter() < started + {seconds}:
    ids, claims = [new_id() for _ in range(64)], [None] * 64
    if {keyed}:
        new = [Admission(id, "bench", "meter", "bench/meter", False, bytes(350), 1, os.urandom(22)) for id in ids]
        with writing() as session:
            claims = admit(session, new)
    settlements = []
    for id, claim in zip(ids, claims):
        keys = (id, None, id[::-1], None) if claim else (None,) * 4
        row = JournalRow(id, "bench", "meter", 1, "http", "delivered", 200, time.time(), 0.0, False, *keys, detail)
        settlements.append(Settlement(row, claim, claim and done))
    with writing() as session:
        settle(session, settlements)
    count += 64
print(count / (time.perf_counter() - started))
"""


def run(rig: Rig) -> Iterator[Row]:
    def commits(farend: Installation, keyed: bool) -> Sample:
        script = COMMITS.format(seconds=rig.seconds, keyed=keyed)
        return Sample(float(farend.command("shell", "--no-imports", "-c", script)))

    for postgres in dict.fromkeys([False, bool(os.environ.get("FAREND_BENCH_POSTGRES"))]):
        for flow, kind in (("meter", "plain deliveries"), ("meter-dedup", "deliveries with random dedup keys")):
            farend, message = rig.farend(flow, postgres=postgres), reading("@RANDOM@")
            farend.door(flow).send(reading())
            alone = partial(commits, farend, flow != "meter")
            rounds = rig.alternate(alone, partial(rig.delivery_rate, farend, flow, message))
            yield Row(f"{'PostgreSQL' if postgres else 'SQLite'} alone, {kind}", "One process", "none", rounds)
