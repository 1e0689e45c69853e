"""A compiled step, and the operations that it is made of. Durations are seconds and sizes are bytes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

if TYPE_CHECKING:
    from flows.language.catalog.model import ActionSpec, Entry
    from flows.language.token import Token
    from flows.message.schemas import Schema
    from flows.message.values import Value
    from flows.message.xslt import Stylesheet

# These raise ExpressionError, or MessageError when `$` cannot be read.
Evaluator = Callable[["Token"], "Value"]
TextEvaluator = Callable[["Token"], str]
Guard = Callable[["Token"], bool]
Idempotency = Literal["inherent", "keyed", "none"]
ErrorClass = Literal["retryable", "fatal", "unknown"]
END = "end"
# Follows the name of a write in the places of its check. No branch can have this name.
CHECK = "[?]"


@dataclass(frozen=True, slots=True)
class Callee:
    """A key of `Program.subflows` if `is_subflow`, otherwise the name of another flow of the tenant."""

    name: str
    is_subflow: bool


class Start(NamedTuple):
    """Steps that a step sets going: those of a callee, or a library's.

    `label` follows the step's name in their places, with `[]` for any element of a loop. If they run later, as a
    message of their own, `queued` says what the flow does to them, such as "forks it".
    """

    target: Callee | tuple[Step, ...]
    label: str = ""
    queued: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Footprint:
    """What an operation does beyond its message. "Once" rests on this, so no field has a default.

    starts  The other steps that it sets going.
    writes  It has a place in the ledger, so that no later attempt does it again.
    unsafe  If its answer is lost, only a person can say whether to repeat it.
    stores  It leaves something in the installation, such as a queued message, a value or a file.
    """

    starts: tuple[Start, ...]
    writes: bool
    unsafe: bool
    stores: bool


NO_FOOTPRINT = Footprint(starts=(), writes=False, unsafe=False, stores=False)


class Operation(ABC):
    """A block, a call, or anything else that a step does beside the simplest keys."""

    __slots__ = ()
    # Whether a block's result becomes the message: one that it has `made`, or one that other steps `gave`.
    result: ClassVar[Literal["made", "gave", None]] = None

    @abstractmethod
    def footprint(self) -> Footprint: ...


class Pure(Operation):
    """One that changes only the message and the assigns."""

    __slots__ = ()

    def footprint(self) -> Footprint:
        return NO_FOOTPRINT


@dataclass(frozen=True, slots=True)
class Rule:
    holds: Guard
    message: str
    syntactic: bool
    source: str


@dataclass(frozen=True, slots=True)
class Validate(Pure):
    rules: tuple[Rule, ...]


@dataclass(frozen=True, slots=True)
class Condition(Pure):
    holds: Guard


@dataclass(frozen=True, slots=True)
class Arm:
    holds: Guard
    target: str
    source: str


@dataclass(frozen=True, slots=True)
class Route(Pure):
    """Each target is a later step of the same sequence, or END."""

    arms: tuple[Arm, ...]
    otherwise: str


@dataclass(frozen=True, slots=True)
class Compose(Pure):
    result = "made"
    value: Evaluator


@dataclass(frozen=True, slots=True)
class Ntd(Pure):
    result = "made"
    format: Literal["json", "xml", "text"]
    render: TextEvaluator


@dataclass(frozen=True, slots=True)
class Xslt(Pure):
    """`params` gives a dict."""

    result = "made"
    stylesheet: Stylesheet
    params: Evaluator | None = None


@dataclass(frozen=True, slots=True)
class Assignment:
    name: str
    operator: Literal["=", "?=", "+="]
    value: Evaluator


@dataclass(frozen=True, slots=True)
class Assign(Pure):
    assignments: tuple[Assignment, ...]


@dataclass(frozen=True, slots=True)
class Include(Operation):
    """A library's main sequence, in which END leaves only the library. Its subflows are named `LIBRARY.NAME`."""

    result = "gave"
    library: str
    steps: tuple[Step, ...]

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, starts=(Start(self.steps),))


@dataclass(frozen=True, slots=True)
class CallFlow(Operation):
    """`assigns` is the step's `with`, and gives a dict."""

    result = "gave"
    callee: Callee
    assigns: Evaluator | None = None

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, starts=(Start(self.callee),))


@dataclass(frozen=True, slots=True)
class Foreach(Operation):
    """The callee finds the element in `$` and in the local `name`, and its place, from 0, in the local `index`."""

    over: Evaluator
    callee: Callee
    name: str = "item"
    concurrency: int = 1

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, starts=(Start(self.callee, "[]"),))


@dataclass(frozen=True, slots=True)
class Split(Operation):
    """Branches by the name under which `into` gathers them."""

    branches: Mapping[str, Callee]

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, starts=tuple(Start(each, f"[{name}]") for name, each in self.branches.items()))


@dataclass(frozen=True, slots=True)
class Fork(Operation):
    """The callee starts with the message and the assigns as they are, with what `assigns` gives laid over them."""

    callee: Callee
    assigns: Evaluator | None = None

    def footprint(self) -> Footprint:
        return Footprint(starts=(Start(self.callee, queued="forks it"),), writes=True, unsafe=False, stores=True)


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
class ErrorTable:
    """Classes by code. A code that ends in `x`s is a range: `5xx`, or SQL's `23xxx`."""

    classes: Mapping[str, ErrorClass] = field(default_factory=dict)

    def classify(self, *codes: str) -> ErrorClass | None:
        """By the first of `codes` that is covered. An exact code beats a range, and a narrow range a wide one."""
        for code in filter(None, codes):
            for wild in range(len(code) + 1):
                if found := self.classes.get(code[: len(code) - wild] + "x" * wild):
                    return found
        return None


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
class Endpoint(Operation):
    """An HTTP call. A query value may be a list, which repeats the parameter. `written` is the URL's template."""

    url: TextEvaluator
    written: str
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
    errors: ErrorTable | None = None
    idempotency_window: float | None = None

    @property
    def writes(self) -> bool:
        return self.method not in ("GET", "HEAD", "OPTIONS")

    @property
    def sends_body(self) -> bool:
        return self.method not in ("GET", "HEAD")

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, writes=self.writes, unsafe=self.writes and self.idempotency == "none")


@dataclass(frozen=True, slots=True)
class FileWrite(Operation):
    """`written` is the path's template."""

    path: TextEvaluator
    written: str
    overwrite: bool = False
    idempotency: Idempotency = "none"

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, writes=True, stores=True)


@dataclass(frozen=True, slots=True)
class Action(Operation):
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
    idempotency: Idempotency
    errors: ErrorTable | None
    idempotency_window: float | None

    def footprint(self) -> Footprint:
        writes = self.spec.writes
        return replace(NO_FOOTPRINT, writes=writes, unsafe=writes and self.idempotency == "none")


@dataclass(frozen=True, slots=True)
class KvGet(Pure):
    """`shape` is the key's template with `{}` for each value. Two steps with the same shape may mean the same key."""

    key: TextEvaluator
    shape: str


@dataclass(frozen=True, slots=True)
class KvPut(Operation):
    """Without `value`, the message is stored. `shape` is as in KvGet."""

    key: TextEvaluator
    shape: str
    value: Evaluator | None = None
    ttl: float | None = None

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, stores=True)


@dataclass(frozen=True, slots=True)
class CorrelationOpen(Operation):
    """Without `state`, the message is stored."""

    key: Evaluator
    deadline: float
    state: Evaluator | None = None
    on_timeout: Callee | None = None

    def footprint(self) -> Footprint:
        why = "queues it when a correlation times out"
        return replace(
            NO_FOOTPRINT, starts=(Start(self.on_timeout, queued=why),) if self.on_timeout else (), stores=True
        )


@dataclass(frozen=True, slots=True)
class OnUnknown(Operation):
    """`check` looks a write in doubt up at the far end, `after` that many seconds."""

    check: Callee
    after: float

    def footprint(self) -> Footprint:
        return replace(NO_FOOTPRINT, starts=(Start(self.check, CHECK),))


@dataclass(frozen=True, slots=True)
class Read(Pure):
    """A path that a step reads. `key` is the step's key that holds it, or empty for its block."""

    key: str
    root: str
    steps: tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Step(Operation):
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
    on_unknown: OnUnknown | None = None
    file: FileWrite | None = None
    kv_get: KvGet | None = None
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
    when_written: str = ""
    reads: tuple[Read, ...] = ()

    def footprint(self) -> Footprint:
        parts = [part.footprint() for name in self.__match_args__ if isinstance(part := getattr(self, name), Operation)]
        return Footprint(
            starts=tuple(start for part in parts for start in part.starts),
            writes=any(part.writes for part in parts),
            unsafe=any(part.unsafe for part in parts),
            stores=any(part.stores for part in parts),
        )
