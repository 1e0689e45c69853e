"""The one error that leaves the engine."""

from typing import Literal

from connectors.calls import CallFailed, Echoed
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.soap import read_fault
from flows.message.values import Value

Outcome = Literal["rejected", "failed", "unknown"]


class FlowError(Exception):
    """Why a delivery did not succeed, and what that means for its caller and for the queue.

    `parks` marks an error that only a person may clear: neither `on_error` nor `ack` swallows it.
    `in_doubt` marks a call that failed, but may have taken effect.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        status: int = 500,
        outcome: Outcome = "failed",
        retryable: bool = False,
        retry_after: float | None = None,
        parks: bool = False,
        in_doubt: bool = False,
        failures: tuple[str, ...] = (),
        far_status: int | None = None,
        far_body: Body | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.status = status
        self.outcome = outcome
        self.retryable = retryable
        self.retry_after = retry_after
        self.parks = parks
        self.in_doubt = in_doubt
        self.failures = failures
        self.far_status = far_status
        self.far_body = far_body
        # The engine fills these in as the error leaves its step.
        self.step: str | None = None
        self.place: str | None = None
        self.line: int | None = None
        self.found: Body | None = None

    @classmethod
    def of_call(cls, failed: CallFailed) -> "FlowError":
        unknown = failed.failure == "unknown"
        reply, echoed = failed.reply, failed if isinstance(failed, Echoed) else None
        return cls(
            "echo" if echoed else failed.failure,
            str(failed),
            status=504 if unknown or failed.timed_out else 502,
            outcome="unknown" if unknown else "failed",
            retryable=failed.failure == "retryable",
            retry_after=failed.retry_after,
            parks=echoed.parks if echoed else unknown,
            in_doubt=failed.in_doubt,
            far_status=reply.status if reply else None,
            far_body=Body.of_bytes(reply.body, reply.header("content-type") or "") if reply else None,
        )

    def as_value(self) -> dict[str, Value]:
        """What a flow reads as `error`."""
        fault = self.far_body and read_fault(self.far_body.raw, self.far_body.content_type)
        return {
            "kind": self.kind,
            "message": self.message,
            "step": self.step,
            "status": self.far_status or self.status,
            "body": self._far_value(),
            "failures": list(self.failures),
            "fault": {"code": fault.full_code, "reason": fault.reason} if fault else None,
        }

    def _far_value(self) -> Value:
        if self.far_body is None:
            return None
        try:
            return self.far_body.value
        except MessageError:
            # Error pages are often not what their content type says, and a handler must still be able to quote one.
            return self.far_body.raw.decode(errors="replace")


class Conflict(FlowError):
    """A stored value has changed since this delivery read it. The steps run again, without their finished writes."""

    def __init__(self, key: str) -> None:
        text = f"the stored value `{key}` was changed while this delivery was updating it"
        super().__init__("conflict", text, status=409, retryable=True, parks=True)
        self.key = key


class Postponed(FlowError):
    """A queued message cannot go on just now. It is no failure: the message waits, and goes on from its ledger."""

    def __init__(self, why: str, seconds: float = 0.0) -> None:
        super().__init__("postponed", why, status=202, retryable=True, retry_after=seconds, parks=True)


class CheckFirst(FlowError):
    """An earlier sending of this write is in doubt, and its `on_unknown` is due."""

    def __init__(self) -> None:
        super().__init__("unknown", "this write must be looked up first", status=504, outcome="unknown", parks=True)
