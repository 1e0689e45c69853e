"""Runs one message through a candidate, with the tenant's own config, and tells what would be sent."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from django.db import connection

from connectors.calls import STAND_IN, Call, Contract, HeaderPairs
from connectors.executor import Exchange
from flows.delivery.correlations import correlation_digest, state_of
from flows.delivery.incoming import Incoming, seed_of
from flows.delivery.port import stored_value, value_digest
from flows.delivery.record import new_id
from flows.journal.description import Description, describe
from flows.language.findings import Finding
from flows.message.errors import MessageError
from flows.message.storage import pack, unpack
from flows.message.values import Value
from flows.models import Correlation, Delivery
from flows.models.correlation import CorrelationState
from flows.publishing.cast import real_cast
from flows.publishing.gate import Publisher, Refused, check
from flows.publishing.published import Published
from flows.publishing.recorded import left_behind
from flows.publishing.rehearsal import Cue, Script, perform
from flows.publishing.rows import one_row
from flows.publishing.sources import FlowFile
from flows.publishing.verify import default_type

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
    if (cast := real_cast(candidates, published)) is None:
        raise Refused(candidates)
    program, delivery = cast.lead.program, new_id()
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
    rehearsal = perform(
        cast, Cue(incoming, delivery, delivery, seed_of(delivery)), _Present(program.tenant, live_reads)
    )

    draft, exchanges = rehearsal.draft, rehearsal.port.exchanges
    for left in left_behind(rehearsal.scene):
        headers = [("content-type", left.sent.content_type)]
        exchanges.append(
            Exchange(Call(left.place, _HELD, left.method, left.url, headers, left.sent.body), 0.0, STAND_IN)
        )
    draft.flow = replace(cast.lead, program=replace(program, log_level="normal"))  # Show bodies, whatever it keeps.
    columns = [column.attname for column in Delivery._meta.fields]
    description = describe(Delivery(**dict(zip(columns, asyncio.run(draft.row(rehearsal.answer)), strict=True))))
    for call, exchange in zip(description["calls"], exchanges, strict=True):
        call["held"] = exchange.reply is STAND_IN
    return description


class _Present(Script):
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
