"""A 10 kB XSLT flow beside a loop that only parses, transforms and serialises."""

import time
from collections.abc import Iterator

from lxml import etree

from benchmarks.messages import order
from benchmarks.processes import FILES, InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("order")
    door, message = farend.door("order"), order(lines=100)
    transform, document = etree.XSLT(etree.parse(FILES / "order.xslt")), message.body.encode()

    def bare() -> bytes:
        return bytes(transform(etree.fromstring(document)))

    if etree.canonicalize(door.send(message).text) != etree.canonicalize(bare().decode()):
        raise InvalidRun("The flow and the bare loop give different documents.")

    def flow_rate() -> Sample:
        before = farend.delivered()
        load = door.load(message, rig.seconds)
        farend.wait_for_journal(before + load.answered)
        return Sample(load.answered / load.seconds, p99_ms=load.p99_ms)

    def bare_rate() -> Sample:
        count, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < rig.seconds:
            bare()
            count += 1
        return Sample(count / elapsed)

    yield Row("XSLT of 10 kB", "A bare lxml loop", "0.5x", rig.alternate(flow_rate, bare_rate))
