"""A request, its reply, and how their exchange can go wrong. What counts is whether the request may have left."""

import time
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from msgspec import Struct

from flows.language.program import RateLimit

__all__ = [
    "ActionFailed",
    "AnswerLost",
    "AnswerUnusable",
    "NeverSent",
    "NotAllowed",
    "OutboundRequest",
    "Reply",
    "WireError",
]

HeaderPairs = list[tuple[str, str]]
MAX_RETRY_AFTER = 86400.0


class OutboundRequest(Struct, gc=False):
    method: str
    url: str
    headers: HeaderPairs
    body: bytes | None


class Reply(Struct, gc=False):
    """What the far end answered, already inflated. Header names are in lower case."""

    status: int
    headers: HeaderPairs
    body: bytes

    def header(self, name: str) -> str | None:
        for key, value in self.headers:
            if key == name:
                return value
        return None


class TurnWanted(NamedTuple):
    """One call within a connection's rate limit. It is reserved only if it comes within `patience` seconds."""

    connection: int
    limit: RateLimit
    patience: float


class WireError(Exception):
    """The message is fit for a caller. `detail` may name an address, and goes to the journal only."""

    def __init__(self, message: str, detail: str = "", *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.detail = detail
        self.timed_out = timed_out


class NotAllowed(WireError):
    """We refused to send it, and will refuse again."""


class NeverSent(WireError):
    """No byte of the request left."""


class NotNow(NeverSent):
    """We must not call this far end for so many `seconds`, as at a rate limit. Queued messages wait for that."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class NoToken(NeverSent):
    """The token endpoint answered with something else."""

    def __init__(self, message: str, status: int, retry_after: float) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class AnswerLost(WireError):
    """The request went out, and no whole answer came back."""


class AnswerUnusable(WireError):
    """The far end answered with this status, but its body is too large or damaged."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Loss(NamedTuple):
    """A WireError without its text, so that a rerun can raise it again. `length` is that of its message."""

    kind: str
    length: int
    timed_out: bool
    status: int

    @classmethod
    def of(cls, error: WireError) -> "Loss":
        kinds = (AnswerUnusable, AnswerLost, NeverSent, WireError)
        kind = next(each for each in kinds if isinstance(error, each))
        return cls(kind.__name__, len(str(error)), error.timed_out, getattr(error, "status", 0))

    def error(self, text: str) -> WireError:
        """`text` begins with the message."""
        if self.kind == "AnswerUnusable":
            return AnswerUnusable(text[: self.length], self.status)
        kind = {"AnswerLost": AnswerLost, "NeverSent": NeverSent}.get(self.kind, NotAllowed)
        return kind(text[: self.length], timed_out=self.timed_out)


class ActionFailed(Exception):
    """The far end said no. The manifest's `errors` say what the code means; `wider` is tried if they lack it."""

    def __init__(self, code: str, reason: str = "", *, wider: str = "", retry_after: float | None = None) -> None:
        super().__init__(f"{code}: {reason}" if reason else code)
        self.code = code
        self.reason = reason
        self.wider = wider
        self.retry_after = retry_after


def retry_after(header: str | None) -> float | None:
    """Seconds to wait, from a count or an HTTP date. None for anything else."""
    if header is None:
        return None
    if header.isascii() and header.isdigit():
        return min(float(header), MAX_RETRY_AFTER)
    date = parsedate_tz(header)
    try:
        return None if date is None else min(max(0.0, mktime_tz(date) - time.time()), MAX_RETRY_AFTER)
    except (ValueError, OverflowError):
        return None
