"""A compiled flow: all that the engine, the doors and the gate need, checked and with its defaults filled in.

Durations are seconds and sizes are bytes. Where a ceiling is None, the installation's applies.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from flows.language.findings import Span

if TYPE_CHECKING:
    from flows.language.catalog.model import ActionSpec, Entry, TriggerSpec
    from flows.language.token import Token
    from flows.message.body import ReadOptions
    from flows.message.proto.contract import Method
    from flows.message.schemas import Schema
    from flows.message.values import Value
    from flows.message.wsdl.contract import Contract
    from flows.message.xslt import Stylesheet

# These raise ExpressionError, or MessageError when `$` cannot be read.
Evaluator = Callable[["Token"], "Value"]
TextEvaluator = Callable[["Token"], str]
Guard = Callable[["Token"], bool]

Idempotency = Literal["inherent", "keyed", "none"]

END = "end"
SYNC_TIMEOUT = 60.0
QUEUED_TIMEOUT = 3600.0


@dataclass(frozen=True, slots=True)
class Callee:
    """A key of `Program.subflows` if `is_subflow`, otherwise the name of another flow of the tenant."""

    name: str
    is_subflow: bool


@dataclass(frozen=True, slots=True)
class Rule:
    holds: Guard
    message: str
    syntactic: bool
    source: str


@dataclass(frozen=True, slots=True)
class Validate:
    rules: tuple[Rule, ...]


@dataclass(frozen=True, slots=True)
class Condition:
    holds: Guard


@dataclass(frozen=True, slots=True)
class Arm:
    holds: Guard
    target: str
    source: str


@dataclass(frozen=True, slots=True)
class Route:
    """Each target is a later step of the same sequence, or END."""

    arms: tuple[Arm, ...]
    otherwise: str


@dataclass(frozen=True, slots=True)
class Compose:
    value: Evaluator


@dataclass(frozen=True, slots=True)
class Ntd:
    format: Literal["json", "xml", "text"]
    render: TextEvaluator


@dataclass(frozen=True, slots=True)
class Xslt:
    """`params` gives a dict."""

    stylesheet: Stylesheet
    params: Evaluator | None = None


@dataclass(frozen=True, slots=True)
class Assignment:
    name: str
    operator: Literal["=", "?=", "+="]
    value: Evaluator


@dataclass(frozen=True, slots=True)
class Assign:
    assignments: tuple[Assignment, ...]


@dataclass(frozen=True, slots=True)
class Include:
    """A library's main sequence, in which END leaves only the library. Its subflows are named `LIBRARY.NAME`."""

    library: str
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class CallFlow:
    """`assigns` is the step's `with`, and gives a dict."""

    callee: Callee
    assigns: Evaluator | None = None


@dataclass(frozen=True, slots=True)
class Foreach:
    """The callee finds the element in `$` and in the local `name`, and its place, from 0, in the local `index`."""

    over: Evaluator
    callee: Callee
    name: str = "item"
    concurrency: int = 1


@dataclass(frozen=True, slots=True)
class Split:
    """Branches by the name under which `into` gathers them."""

    branches: Mapping[str, Callee]


@dataclass(frozen=True, slots=True)
class Fork:
    """The callee starts with the message and the assigns as they are, with what `assigns` gives laid over them."""

    callee: Callee
    assigns: Evaluator | None = None


Block = Validate | Condition | Route | Compose | Ntd | Xslt | Assign | Include | CallFlow | Foreach | Split | Fork


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """`attempts` counts the first."""

    attempts: int = 1
    initial: float = 1.0
    max: float = 30.0
    exponential: bool = True
    honor_retry_after: bool = True


@dataclass(frozen=True, slots=True)
class Pages:
    """How to gather a list that comes in pages. `items` and `next` see a page as `$`, and its `response`.

    link    The next address is what `next` gives, or else the Link header's rel="next"; it must have the same origin.
    cursor  What `next` gives goes in the query parameter `param`. Null or "" ends it, as for link.
    offset  `param` is `start` plus the items so far. An empty page ends it.
    number  `param` counts pages from `start`. An empty page ends it.

    Without `items` the page itself is the list. Needing more than `limit` pages is an error.
    """

    by: Literal["link", "cursor", "offset", "number"]
    items: Evaluator | None = None
    next: Evaluator | None = None
    param: str = ""
    start: int = 0
    limit: int = 100


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An HTTP call. A query value may be a list, which repeats the parameter."""

    url: TextEvaluator
    method: str = "POST"
    headers: tuple[tuple[str, TextEvaluator], ...] = ()
    query: tuple[tuple[str, Evaluator], ...] = ()
    timeout: float = 30.0
    max_size: int | None = None
    retry: RetryPolicy = RetryPolicy()
    idempotency: Idempotency = "none"
    idempotency_key: TextEvaluator | None = None
    accept: frozenset[int] = frozenset()
    pages: Pages | None = None
    cache: Literal["run", "force"] | None = None
    connection: str = ""

    @property
    def writes(self) -> bool:
        return self.method not in ("GET", "HEAD", "OPTIONS")

    @property
    def sends_body(self) -> bool:
        return self.method not in ("GET", "HEAD")


@dataclass(frozen=True, slots=True)
class FileWrite:
    path: TextEvaluator
    overwrite: bool = False


@dataclass(frozen=True, slots=True)
class Action:
    """A connector's action. `connection` is empty if it needs none, and `arguments` gives a dict."""

    entry: Entry
    spec: ActionSpec
    connection: str
    arguments: Evaluator | None
    timeout: float
    max_size: int | None
    retry: RetryPolicy
    idempotency_key: TextEvaluator | None
    cache: Literal["run", "force"] | None


@dataclass(frozen=True, slots=True)
class KvPut:
    """Without `value`, the message is stored."""

    key: TextEvaluator
    value: Evaluator | None = None
    ttl: float | None = None


@dataclass(frozen=True, slots=True)
class CorrelationOpen:
    """Without `state`, the message is stored."""

    key: Evaluator
    deadline: float
    state: Evaluator | None = None
    on_timeout: Callee | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One section. Its parts work in the order of these fields.

    The result is that of the call, of `kv_get` or of the block; `endpoint` goes only with compose, ntd or xslt, and
    `kv_get` with neither. A step with no result gives `schema`, `into` and `content_type` the message itself.
    """

    name: str
    line: int
    when: Guard | None = None
    snapshot: str | None = None
    restore: str | None = None
    correlation: CorrelationOpen | None = None
    block: Block | None = None
    content_type: str | None = None
    endpoint: Endpoint | None = None
    action: Action | None = None
    file: FileWrite | None = None
    kv_get: TextEvaluator | None = None
    schema: Schema | None = None
    coerce: bool = False
    into: str | None = None
    kv_put: KvPut | None = None
    log: TextEvaluator | None = None
    response_status: Evaluator | None = None
    response_headers: tuple[tuple[str, TextEvaluator], ...] = ()
    ack: bool = False
    fail: TextEvaluator | None = None
    next: str | None = None
    on_error: Literal["halt_flow", "halt_branch", "continue"] = "halt_flow"

    @property
    def unsafe_to_repeat(self) -> bool:
        call = self.action.spec if self.action else self.endpoint
        return call is not None and call.writes and call.idempotency == "none"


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
        return [self.name, self.connection, self.written]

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
class UnsafeWrite:
    """A write with `idempotency: none`. One in a library has the line of the step that includes it."""

    step: str
    line: int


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
    unsafe_writes: tuple[UnsafeWrite, ...] = ()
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
    dedup_window: float = 7 * 86400.0
    correlation_key: Evaluator | None = None
    queue_order_key: Evaluator | None = None
    key_templates: Mapping[str, str] = field(default_factory=dict)  # Those three as written, for messages.
    queue: QueuePolicy = QueuePolicy()

    log_level: Literal["minimal", "normal", "debug"] = "normal"
    mask: tuple[str, ...] = ()
    persist: tuple[str, ...] = ()

    def time_limit(self, queued: bool) -> float:
        """How long one delivery may take."""
        return self.timeout or (QUEUED_TIMEOUT if queued else SYNC_TIMEOUT)
