"""Turns what a delivery did into a journal row: masked, cut to size, and no fuller than its log level."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from hashlib import sha256

from django.conf import settings
from msgspec import Struct

from connectors.executor import Exchange
from flows.delivery.answers import Answer
from flows.delivery.incoming import Incoming
from flows.delivery.record import CallRecord, ErrorRecord, Notes, Part, Record, encode_record
from flows.delivery.scene import Scene
from flows.delivery.snapshot import ReadyFlow
from flows.delivery.sql import Row
from flows.engine.errors import FlowError
from flows.message import json
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.masking import Masker, MaskRules
from flows.message.values import Value
from tenants.crypto import seal

BODY_LIMIT: int = settings.FAREND_JOURNAL_BODY_LIMIT
# Once a row has shown this many bytes of bodies, each further one gets only its beginning.
ROW_LIMIT, SHORT_BODY = 16 * BODY_LIMIT, 1024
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
            detail = await asyncio.to_thread(self._prepared, record, keys)
        else:
            detail = self._as_it_is(record) or self._prepared(record, keys)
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

    def _as_it_is(self, record: Record) -> bytes | None:
        """The stored detail of a row that has nothing to mask, add or leave out. Most rows are such."""
        if self.extras is not None or self.flow.program.log_level == "minimal":
            return None
        text = detail = encode_record(record)
        if self.dedup_key or self.correlation_key:
            text += f"\n{self.dedup_key}\n{self.correlation_key}".encode()
        for credential in self.credentials:
            if credential.encode() in text:
                return None
        return detail if self.rules.quiet(text) else None

    def _prepared(self, record: Record, keys: list[str | None]) -> bytes:
        """The stored detail. `keys` are masked in place."""
        extras, parts = self.extras, list(parts_of(record))
        minimal = self.flow.program.log_level == "minimal"
        cut = any(len(part.body) > BODY_LIMIT for part in parts) or sum(len(part.body) for part in parts) > ROW_LIMIT
        whole = None if minimal or cut else encode_record(record)
        states = [(place, _part_of(body), assigns) for place, body, assigns in extras.states] if extras else []
        parts = [*parts, *(part for _, part, _ in states)]

        self.masker = masker = Masker(self.rules)
        for credential in self.credentials:
            masker.learn_secret(credential)
        for url in (record.target, *(call.url for call in record.calls)):
            masker.learn_url(url)
        for part in parts:
            masker.learn_headers(part.headers)
            masker.learn_body(part.body, part.content_type)
        for assigns in (extras and extras.assigns, *(assigns for _, _, assigns in states)):
            masker.learn_value(assigns)

        record.target = masker.text(record.target)
        keys[:] = [key and masker.text(key) for key in keys]
        for call in record.calls:
            call.url, call.error = masker.text(call.url), call.error and masker.text(call.error)
        _show(parts, masker, minimal)
        if extras is not None:
            record.notes = _notes(extras, states, masker, self.flow.program.persist)
        if whole is not None and masker.changed:
            record.unmasked = seal(whole)
        return encode_record(record)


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


def parts_of(record: Record) -> Iterator[Part]:
    yield record.received
    if record.answer is not None:
        yield record.answer
    for call in record.calls:
        yield call.sent
        if call.answered is not None:
            yield call.answered


def _part_of(body: Body) -> Part:
    try:
        return Part([], body.content_type, body.raw)
    except MessageError as error:
        return Part([], "text/plain", f"This message cannot be written out: {error}".encode())


def _show(parts: list[Part], masker: Masker, minimal: bool) -> None:
    room = ROW_LIMIT
    # A body that is passed through is the same bytes in several parts.
    masked: dict[tuple[bytes, str], bytes] = {}
    digests: dict[bytes, str] = {}
    for part in parts:
        part.headers = masker.headers(part.headers)
        body, limit = part.body, BODY_LIMIT if room > 0 else SHORT_BODY
        if minimal:
            part.body, part.size = b"", len(body)
            continue
        if (body, part.content_type) not in masked:
            kind, most = part.content_type, max(BODY_LIMIT, SHORT_BODY)
            masked[body, kind] = masker.beginning(body, kind, most) if len(body) > most else masker.body(body, kind)
        part.body = masked[body, part.content_type]
        if len(body) > limit:
            digests[body] = digests.get(body) or sha256(body).hexdigest()
            part.body, part.size, part.digest = part.body[:limit], len(body), digests[body]
        room -= len(part.body)


def _notes(
    extras: Extras, states: list[tuple[str, Part, dict[str, Value]]], masker: Masker, persist: Sequence[str]
) -> Notes:
    def error_record(error: FlowError) -> ErrorRecord:
        failures = [masker.text(failure) for failure in error.failures]
        return ErrorRecord(error.kind, masker.text(error.message), error.step, error.line, failures)

    def as_json(assigns: dict[str, Value]) -> str:
        try:
            text = json.encode(masker.value(assigns))
        except MessageError as error:
            return json.encode({"(not shown)": masker.text(str(error))}).decode()
        return text.decode() if len(text) <= BODY_LIMIT else f'{{"(not shown)":"{len(text)} bytes"}}'

    kept = {name: value for name, value in (extras.assigns or {}).items() if name in persist}
    return Notes(
        error_record(extras.error) if extras.error else None,
        error_record(extras.fault_error) if extras.fault_error else None,
        [error_record(error) for error in extras.swallowed],
        [(step, masker.text(line)) for step, line in extras.logs],
        as_json(kept) if kept else None,
        [(place, part, as_json(assigns)) for place, part, assigns in states],
        extras.calls_left_out,
    )
