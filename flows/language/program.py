"""A compiled flow: all that the engine, the doors and publication need, checked and with its defaults filled in.

Durations are seconds and sizes are bytes. Where a ceiling is None, the installation's applies.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from flows.language.findings import Span
from flows.language.steps import Evaluator, Step

if TYPE_CHECKING:
    from flows.language.catalog.model import Entry, TriggerSpec
    from flows.language.token import Token
    from flows.message.body import ReadOptions
    from flows.message.proto.contract import Method
    from flows.message.schemas import Schema
    from flows.message.values import Value
    from flows.message.wsdl.contract import Contract


DEDUP_WINDOW = 7 * 86400.0
SYNC_TIMEOUT = 60.0
QUEUED_TIMEOUT = 3600.0


@dataclass(frozen=True, slots=True)
class PathPattern:
    """What may follow /in/TENANT/FLOW, such as `/orders/{id}`."""

    template: str
    names: tuple[str, ...]
    pattern: re.Pattern[str]

    def match(self, suffix: str) -> dict[str, str] | None:
        """The params in a suffix that is still percent-encoded, or None if it does not fit."""
        found = self.pattern.fullmatch(suffix)
        if found is None:
            return None
        return {name: unquote(text) for name, text in zip(self.names, found.groups(), strict=True)}


@dataclass(frozen=True, slots=True)
class Auth:
    """For a signature, `secret` is a config name, and `scheme` and `options` are what the verifier takes.

    A key has the scheme `wsse` if it may also come in a SOAP envelope.
    """

    kind: Literal["key", "public", "signature"] = "key"
    scheme: str = ""
    secret: str = ""
    options: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RateLimit:
    count: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Schedule:
    """Either `cron`, a line that cronsim accepts, or `every`. `text` is how the author wrote it."""

    text: str
    cron: str | None = None
    every: float | None = None
    assigns: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Files:
    """The files that a flow takes. `dir` is relative, and has no `..`."""

    dir: str
    patterns: tuple[str, ...] = ("*",)
    settle: float = 2.0
    marker: str | None = None
    by_row: bool = False


@dataclass(frozen=True, slots=True)
class Trigger:
    """`input` gives a dict, and `written` is how the flow spells it. `paths` is the payload as publication sees it."""

    entry: Entry
    spec: TriggerSpec
    connection: str
    input: Evaluator | None
    written: Value
    every: float
    paths: Schema | None
    payload: Evaluator

    @property
    def name(self) -> str:
        return f"{self.entry.manifest.name}.{self.spec.name}"

    @property
    def source(self) -> list[Value]:
        """A watermark means something only to the question that it came from."""
        return [self.name, self.connection, self._question(self.written)]

    def goes_on_from(self, earlier: Trigger) -> bool:
        return self.source == [earlier.name, earlier.connection, self._question(earlier.written)]

    def _question(self, written: Value) -> Value:
        """Without the inputs that only say how to ask, or that spell out a default."""
        fields, defaults = self.spec.input.fields, self.spec.input.defaults
        return {
            name: value
            for name, value in written.items()
            if not fields.get(name, {}).get("keeps_watermark") and (name not in defaults or value != defaults[name])
        }

    @property
    def queued(self) -> bool:
        return self.spec.kind != "external"

    def bind(self, token: Token) -> None:
        if self.spec.binds:
            token.assigns[self.spec.binds] = self.payload(token)


@dataclass(frozen=True, slots=True)
class QueuePolicy:
    max_attempts: int = 36
    backoff: float = 1.0
    concurrency: int | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    """What a far end replies in a test, unless there is a `failure`."""

    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Value = None
    failure: Literal["timeout", "refused"] | None = None


@dataclass(frozen=True, slots=True)
class FlowTest:
    """A Test section. `answers` and `expect_sent` are keyed by step name, with one entry for each call.

    `send` is a value as written, or the bytes of `send_file`. An entry of `expect_sent` holds those of method, url,
    query, headers and body that were given; `expect` holds those of status, headers, body, outcome, forks and kv.
    """

    name: str
    line: int
    send: Value = None
    send_file: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    params: Mapping[str, str] = field(default_factory=dict)
    assigns: Mapping[str, Value] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)
    connections: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    kv: Mapping[str, Value] = field(default_factory=dict)
    correlation: Mapping[str, Value] | None = None
    delivery: Mapping[str, Value] = field(default_factory=dict)
    subflow: str | None = None
    now: datetime | None = None
    answers: Mapping[str, tuple[Answer, ...]] = field(default_factory=dict)
    expect_sent: Mapping[str, tuple[Mapping[str, Value], ...]] = field(default_factory=dict)
    expect: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Program:
    """`config` also holds the names that included libraries declare, each with the place to blame if it is missing."""

    name: str
    tenant: str
    tenant_span: Span
    read_options: ReadOptions
    main: tuple[Step, ...]
    fault: tuple[Step, ...] = ()
    subflows: Mapping[str, tuple[Step, ...]] = field(default_factory=dict)
    tests: tuple[FlowTest, ...] = ()
    connections: tuple[tuple[str, str], ...] = ()  # each connector and name that its steps or its trigger use

    description: str = ""
    library: bool = False
    effects: frozenset[str] = frozenset()
    config: Mapping[str, Span] = field(default_factory=dict)
    mode: Literal["sync", "queue"] = "sync"

    methods: tuple[str, ...] = ("POST",)
    path: PathPattern | None = None
    auth: Auth = field(default_factory=Auth)
    soap: Contract | None = None
    grpc: Method | None = None
    files: Files | None = None
    trigger: Trigger | None = None
    schedules: tuple[Schedule, ...] = ()
    timezone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))

    max_size: int | None = None
    timeout: float | None = None
    rate_limit: RateLimit | None = None

    schema: Schema | None = None
    response_schema: Schema | None = None
    coerce: bool = False

    dedup_key: Evaluator | None = None
    dedup_window: float = DEDUP_WINDOW
    idempotency_window: float = 86400.0
    correlation_key: Evaluator | None = None
    queue_order_key: Evaluator | None = None
    key_templates: Mapping[str, str] = field(default_factory=dict)  # Those three as written, for messages.
    queue: QueuePolicy = QueuePolicy()

    log_level: Literal["minimal", "normal", "debug"] = "normal"
    mask: tuple[str, ...] = ()
    masked_assigns: frozenset[str] = frozenset()
    persist: tuple[str, ...] = ()

    def time_limit(self, queued: bool) -> float:
        """How long one delivery may take."""
        return self.timeout or (QUEUED_TIMEOUT if queued else SYNC_TIMEOUT)

    def entry(self, subflow: str | None) -> tuple[Step, ...]:
        """Where a message begins. A subflow that this version lacks has no steps."""
        return self.main if subflow is None else self.subflows.get(subflow, ())
