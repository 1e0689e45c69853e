"""An outbound call, what is promised about it, and the three ways in which it can fail."""

from collections.abc import Callable

from msgspec import Struct

from connectors.bindings.base import Binding, Input
from connectors.connection import ConnectionView
from connectors.http.request import origin_of
from connectors.wire import HeaderPairs as HeaderPairs
from connectors.wire import NotAllowed
from connectors.wire import Reply as Reply
from flows.language.catalog.model import ActionSpec
from flows.language.steps import ErrorClass, ErrorTable, Idempotency, RetryPolicy

# A `file` step's call has this method, and its path after this scheme.
WRITE_FILE, FILE_SCHEME = "WRITE", "file:"
# Asks whether the file is there with this body, and is answered 200 or 404.
FIND_FILE = "FIND"
OVERWRITE = ("overwrite", "true")


class Contract(Struct, frozen=True):
    """What is promised about a step's calls. It is fixed when the flow is compiled."""

    writes: bool
    idempotency: Idempotency
    timeout: float = 30.0
    max_size: int | None = None
    accept: frozenset[int] = frozenset()
    retry: RetryPolicy = RetryPolicy()
    errors: ErrorTable | None = None
    idempotency_window: float = 86400.0
    # The pause before `on_unknown` looks a write up, and whether the flow goes on if this read fails.
    check_after: float | None = None
    optional: bool = False
    # Whether the step's `on_error` swallows a failure.
    swallows: bool = False

    @property
    def safe_to_repeat(self) -> bool:
        return not self.writes or self.idempotency != "none"


class Invocation(Struct, gc=False):
    """The action that a call performs, with its checked input."""

    spec: ActionSpec
    binding: Binding
    input: Input

    @property
    def simulates(self) -> bool:
        return self.binding.simulates(self.spec.name)


class Call(Struct, gc=False):
    """One request. `place` is the same on every attempt of a message, and differs between its calls."""

    place: str
    contract: Contract
    method: str
    url: str
    headers: HeaderPairs
    body: bytes | None
    idempotency_key: str | None = None
    refresh: bool = False
    connection: ConnectionView | None = None
    action: Invocation | None = None

    @property
    def content_type(self) -> str:
        for name, value in self.headers:
            if name.lower() == "content-type":
                return value
        return ""

    @property
    def far_end(self) -> str:
        return far_end_of(self.url, self.connection)


def far_end_of(url: str, connection: ConnectionView | None) -> str:
    """What tells one far end from another: the origin of an address, or else the connection, or a file's path."""
    if url.startswith(FILE_SCHEME):
        return url
    try:
        return origin_of(url)
    except NotAllowed:
        return f"{connection.connector}/{connection.name}".removesuffix("/") if connection else ""


class Decided(Struct, array_like=True, gc=False):
    """A person said that a write had arrived. With `gave_reply`, its reply is theirs too."""

    author: str
    at: float
    gave_reply: bool


class LostReply(Reply, gc=False):
    """For a write that a person said had arrived. Whoever would read it must raise what `needed` gives."""

    needed: Callable[[], Exception]


# The answer to a write that a dry run suppressed. It promises nothing.
STAND_IN = Reply(200, [], b"")


class CallFailed(Exception):
    """A call that did not succeed. The message is fit to show a caller: it holds no address and no secret.

    `in_doubt` says that it may have taken effect all the same.
    """

    def __init__(
        self,
        failure: ErrorClass,
        message: str,
        *,
        reply: Reply | None = None,
        retry_after: float | None = None,
        timed_out: bool = False,
        in_doubt: bool = False,
    ) -> None:
        super().__init__(message)
        self.failure = failure
        self.reply = reply
        self.retry_after = retry_after
        self.timed_out = timed_out
        self.in_doubt = in_doubt or failure == "unknown"


class Echoed(CallFailed):
    """A call that succeeded, but whose reply repeats a credential. `reply` is a masked copy.

    The ledger sets `parks` if a person must say how the message goes on.
    """

    # Marks the copy in the ledger. No far end can send a header of this name.
    MARK = ("withheld by farend", "echo")
    reply: Reply
    parks = False

    def __init__(self, call: Call, masked: Reply) -> None:
        name, writes = call.connection.name if call.connection else "", call.contract.writes
        text = f"the far end's reply repeats a credential of the connection `{name}`, so it is withheld"
        stands = "; the write has taken effect" if writes else ""
        super().__init__("fatal", text + stands, reply=masked, in_doubt=writes)
