"""Turns what a delivery did into a journal row."""

import asyncio
import time

from msgspec import Struct

from connectors.calls import LostReply
from connectors.executor import Exchange
from flows.delivery.answers import Answer
from flows.delivery.arrival import Arrival
from flows.delivery.recording import redaction
from flows.delivery.recording.record import CallRecord, Part, Record, RerunData
from flows.delivery.recording.redaction import BODY_LIMIT
from flows.delivery.recording.trace import Trace
from flows.delivery.store.sql import JournalRow

KEY_LENGTH = 300


class Lineage(Struct, gc=False):
    """How a row stands to others. `attempt` is 0 where no step ran; the rest is as in Delivery and Record."""

    message: str | None = None
    attempt: int = 1
    queued: bool = False
    previous: str | None = None
    original: str | None = None
    parent: str | None = None


async def journal_row(arrival: Arrival, answer: Answer, lineage: Lineage, trace: Trace | None = None) -> JournalRow:
    duration = time.time() - arrival.started
    incoming, flow = arrival.incoming, arrival.flow
    trace = trace or Trace(flow.mask_rules, arrival.credentials)
    size = len(incoming.body) + len(answer.body)
    calls = []
    for exchange in trace.exchanges:
        calls.append(call_record(exchange))
        size += len(exchange.call.body or b"") + len(exchange.reply.body if exchange.reply else b"")
    record = Record(
        incoming.method,
        f"{incoming.path}?{incoming.query}" if incoming.query else incoming.path,
        Part(incoming.headers, incoming.content_type, incoming.body),
        calls,
        Part(answer.headers, answer.content_type, answer.body),
        trace.steps,
        lineage.attempt,
        trace.now,
        previous=lineage.previous,
        original=lineage.original,
        internal=incoming.internal,
        queued=lineage.queued,
    )
    data = trace.rerun_data
    is_needed = data or incoming.params or incoming.facts or incoming.assigns or incoming.subflow or incoming.scope
    if is_needed and lineage.attempt and flow.program.log_level != "minimal":
        data = data or RerunData()
        data.params, data.facts, data.assigns = incoming.params, incoming.facts, incoming.assigns
        data.subflow, data.scope = incoming.subflow, incoming.scope
        record.rerun_data = data.sealed(BODY_LIMIT)
    keys = [arrival.keys.dedup, arrival.keys.correlation]
    if size > BODY_LIMIT:
        detail = await asyncio.to_thread(redaction.large, flow.program, trace, record, keys)
    else:
        detail = redaction.small(flow.program, trace, record, keys)
    return JournalRow(
        id=arrival.id,
        tenant=flow.tenant.slug,
        flow=flow.name,
        version=flow.version,
        door=incoming.door,
        outcome=answer.outcome,
        status=answer.status,
        started=arrival.started,
        duration=duration,
        swallowed=bool(trace.extras and trace.extras.swallowed),
        message=lineage.message,
        parent=lineage.parent or incoming.parent,
        dedup_key=keys[0] and column(keys[0]),
        correlation_key=keys[1] and column(keys[1]),
        detail=detail,
    )


def column(text: str, length: int = KEY_LENGTH) -> str:
    """Text as both databases can hold and index it."""
    return text[:length].replace("\0", "\N{REPLACEMENT CHARACTER}")


def call_record(exchange: Exchange) -> CallRecord:
    call, reply = exchange.call, None if type(exchange.reply) is LostReply else exchange.reply
    return CallRecord(
        call.place,
        call.method,
        call.url,
        Part(call.headers, call.content_type, call.body or b""),
        exchange.seconds,
        reply.status if reply else None,
        Part(reply.headers, reply.header("content-type") or "", reply.body) if reply else None,
        exchange.failure,
        exchange.error,
        exchange.recalled,
        exchange.loss,
        exchange.decided,
    )
