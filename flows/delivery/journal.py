"""Turns what a delivery did into a journal row."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from connectors.executor import Exchange
from flows.delivery import redaction
from flows.delivery.answers import Answer
from flows.delivery.incoming import Incoming
from flows.delivery.record import CallRecord, Part, Record
from flows.delivery.redaction import BODY_LIMIT
from flows.delivery.scene import Scene
from flows.delivery.snapshot import ReadyFlow
from flows.delivery.sql import Row
from flows.engine.errors import FlowError
from flows.message.body import Body
from flows.message.masking import Masker, MaskRules
from flows.message.values import Value

KEY_LENGTH = 300


class Extras(Struct):
    """What only some deliveries have to tell."""

    error: FlowError | None = None
    fault_error: FlowError | None = None
    swallowed: Sequence[FlowError] = ()
    logs: Sequence[tuple[str, str]] = ()
    assigns: dict[str, Value] | None = None
    states: Sequence[tuple[str, Body, dict[str, Value]]] = ()
    calls_left_out: int = 0


class Draft(Struct):
    """A row in the making, with true values. `credentials` are the caller's; `masker` is set if the row needed one."""

    id: str
    flow: ReadyFlow
    incoming: Incoming
    credentials: Sequence[str]
    started: float
    rules: MaskRules
    dedup_key: str | None = None
    correlation_key: str | None = None
    message: str | None = None
    parent: str | None = None
    previous: str | None = None
    original: str | None = None
    attempt: int = 1
    now: float = 0.0
    exchanges: Sequence[Exchange] = ()
    steps: list[tuple[str, float, str]] = []
    extras: Extras | None = None
    masker: Masker | None = None
    write: Callable[[Answer], Awaitable[None]] | None = None
    scene: Scene | None = None
    queued: bool = False

    async def row(self, answer: Answer) -> Row:
        duration = time.time() - self.started
        incoming, flow = self.incoming, self.flow
        size = len(incoming.body) + len(answer.body)
        calls = []
        for exchange in self.exchanges:
            calls.append(call_record(exchange))
            size += len(exchange.call.body or b"") + len(exchange.reply.body if exchange.reply else b"")
        record = Record(
            incoming.method,
            f"{incoming.path}?{incoming.query}" if incoming.query else incoming.path,
            Part(incoming.headers, incoming.content_type, incoming.body),
            calls,
            Part(answer.headers, answer.content_type, answer.body),
            self.steps,
            self.attempt,
            self.now,
            None,
            self.previous,
            self.original,
            None,
            incoming.internal,
            None,
            self.queued,
        )
        if self.scene or incoming.params or incoming.facts or incoming.assigns or incoming.subflow or incoming.scope:
            record.scene = self._sealed_scene()
        keys = [self.dedup_key, self.correlation_key]
        if size > BODY_LIMIT:
            detail = await asyncio.to_thread(redaction.large, self, record, keys)
        else:
            detail = redaction.small(self, record, keys)
        dedup_key, correlation_key = keys
        return (
            self.id,
            flow.tenant.slug,
            flow.name,
            flow.version,
            incoming.door,
            answer.outcome,
            answer.status,
            self.started,
            duration,
            bool(self.extras and self.extras.swallowed),
            self.message,
            self.parent or incoming.parent,
            dedup_key and column(dedup_key),
            correlation_key and column(correlation_key),
            detail,
        )

    def _sealed_scene(self) -> bytes | None:
        incoming, scene = self.incoming, self.scene or Scene()
        if not self.attempt or self.flow.program.log_level == "minimal":
            return None
        scene.params, scene.facts, scene.assigns = incoming.params, incoming.facts, incoming.assigns
        scene.subflow, scene.scope = incoming.subflow, incoming.scope
        return scene.sealed(BODY_LIMIT)


def column(text: str, length: int = KEY_LENGTH) -> str:
    """Text as both databases can hold and index it."""
    return text[:length].replace("\0", "\N{REPLACEMENT CHARACTER}")


def call_record(exchange: Exchange) -> CallRecord:
    call, reply = exchange.call, exchange.reply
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
    )
