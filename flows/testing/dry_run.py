"""Runs one message through a candidate, with the tenant's own config, and tells what would be sent."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from django.db import connection
from msgspec.structs import asdict

from connectors.calls import STAND_IN, Call, Contract, HeaderPairs
from connectors.executor import Exchange
from flows.checking.batch import Refused
from flows.checking.checks import Publisher, check
from flows.checking.published import Published
from flows.checking.sources import FlowFile
from flows.delivery.ids import correlation_digest, new_id, seed_of, value_digest
from flows.delivery.incoming import Incoming
from flows.delivery.queue.correlations import state_of
from flows.delivery.queue.values import stored_value
from flows.delivery.recording.row import Lineage, journal_row
from flows.journal.description import Description, describe
from flows.language.findings import Finding
from flows.message.errors import MessageError
from flows.message.storage import pack, unpack
from flows.message.values import Value
from flows.models import Correlation, Delivery
from flows.models.correlation import CorrelationState
from flows.testing.flow_set import real_flow_set
from flows.testing.recorded import left_behind
from flows.testing.rows import one_row
from flows.testing.simulation import SimulatedMessage, Stubs, simulate
from flows.testing.verify import default_type

Found = TypeVar("Found")
_HELD = Contract(writes=True, idempotency="none")


@dataclass(frozen=True)
class Sample:
    """Without a content type, the body is read in the flow's `format`, or else as JSON.

    `facts` are the `file` and `row` that a flow with `files` finds in `delivery`.
    """

    body: bytes = b""
    content_type: str = ""
    headers: HeaderPairs = field(default_factory=list)
    query: str = ""
    params: Mapping[str, str] = field(default_factory=dict)
    assigns: Mapping[str, Value] = field(default_factory=dict)
    facts: Mapping[str, str | int] = field(default_factory=dict)


def dry_run(files: Sequence[FlowFile], publisher: Publisher, sample: Sample, live_reads: bool = False) -> Description:
    """The first file is the candidate. Gives what its journal row would show; a call that is `held` was not made.

    Raises Refused.
    """
    published = Published()
    candidates = check(files, publisher, published)
    if (flow_set := real_flow_set(candidates, published)) is None:
        raise Refused(candidates)
    program, delivery = flow_set.main.program, new_id()
    incoming = Incoming(
        "dry_run",
        sample.content_type or default_type(program) or "application/json",
        sample.body,
        [(name.lower(), value) for name, value in sample.headers],
        query=sample.query,
        params=dict(sample.params),
        facts=dict(sample.facts) if program.files else None,
        assigns=pack(dict(sample.assigns)),
    )
    try:
        incoming = one_row(program, incoming)
    except MessageError as error:
        candidates[0].findings.append(Finding(1, 1, f"the message gives this flow no row: {error}"))
        raise Refused(candidates) from error
    simulation = simulate(
        flow_set,
        SimulatedMessage(incoming, delivery, delivery, seed_of(delivery)),
        _Present(program.tenant, live_reads),
    )

    arrival, exchanges = simulation.arrival, simulation.port.exchanges
    for left in left_behind(simulation.rerun_data):
        headers = [("content-type", left.sent.content_type)]
        exchanges.append(
            Exchange(Call(left.place, _HELD, left.method, left.url, headers, left.sent.body), 0.0, STAND_IN)
        )
    arrival.flow = replace(
        flow_set.main, program=replace(program, log_level="normal")
    )  # Show bodies, whatever it keeps.
    row = asyncio.run(journal_row(arrival, simulation.answer, Lineage(), simulation.trace))
    description = describe(Delivery(**asdict(row)))
    for call, exchange in zip(description["calls"], exchanges, strict=True):
        call["held"] = exchange.reply is STAND_IN
    return description


class _Present(Stubs):
    """Stored values and correlations are read as they are now."""

    def __init__(self, tenant: str, live_reads: bool) -> None:
        self.tenant = tenant
        self.live_reads = live_reads

    async def stored(self, key: str) -> Value:
        return unpack(await _read(lambda: stored_value(value_digest(self.tenant, key))))

    async def correlation(self, key: str) -> dict[str, Value] | None:
        rows = Correlation.objects.filter(key=correlation_digest(self.tenant, key), state=CorrelationState.OPEN)
        found = await _read(rows.first)
        return state_of(found) if found else None


async def _read(query: Callable[[], Found]) -> Found:
    def apart() -> Found:
        try:
            return query()
        finally:
            connection.close()

    return await asyncio.to_thread(apart)
