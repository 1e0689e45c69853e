"""A step's `on_unknown`: a subflow looks a write in doubt up at the far end, in place of a person."""

from msgspec.structs import replace

from connectors.calls import Call, Reply
from flows.engine.branches import enter
from flows.engine.endpoint import Send
from flows.engine.errors import CheckFirst, FlowError, Postponed
from flows.engine.frame import Abandoned, Filtered, Frame, Halted
from flows.engine.messages import ReplyOptions, explain
from flows.language.steps import CHECK, OnUnknown
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.values import Value


def checking(lookup: OnUnknown, send: Send) -> Send:
    async def checked_send(frame: Frame, call: Call) -> Reply:
        try:
            return await send(frame, replace(call))  # Sending adds headers.
        except CheckFirst:
            frame.run.port.settle_doubt(
                call.place, await _look_up(lookup, frame, call), "the step's `on_unknown` check"
            )
        return await send(frame, call)

    return checked_send


async def _look_up(lookup: OnUnknown, frame: Frame, call: Call) -> Reply | None:
    token, swallowed = frame.token.copy(), len(frame.run.swallowed)
    token.assigns["sent"], token.response = _sent(call), None
    try:
        await enter(frame.branch(frame.plan, token, f"{token.place}{CHECK}/"), lookup.check)
        body, status = token.body, token.response.status if token.response else 200
        value, raw = body.value, body.raw
    except (Postponed, Abandoned):
        raise
    except Filtered:
        raise _cannot_tell("a condition ended it") from None
    except Halted as halted:
        raise _cannot_tell(halted.error.message, halted.error) from None
    except Exception as cause:
        error = explain(cause, None)
        raise _cannot_tell(error.message, error) from cause
    # An error that was passed over, or an answer that was not looked at, must not pass for "it never arrived".
    if errors := [
        each for each in frame.run.swallowed[swallowed:] if (each.place or "").startswith(f"{call.place}{CHECK}")
    ]:
        raise _cannot_tell(errors[0].message, errors[0])
    is_unread = type(body.options) is ReplyOptions
    if body is frame.token.body:
        raise _cannot_tell("it gave no result")
    if value is None and (not is_unread or raw or status in (404, 410)):
        return None
    if is_unread and (value is None or not 200 <= status < 300):
        raise _cannot_tell(f"it ended with an answer of {status}, and did not say what that means")
    return Reply(200, [("content-type", body.content_type)], raw)


def _sent(call: Call) -> Value:
    try:
        return call.action.input if call.action else Body.of_bytes(call.body or b"", call.content_type).value
    except MessageError:
        return call.body


def _cannot_tell(why: str, error: FlowError | None = None) -> FlowError:
    """The check is tried again if its error may pass. Otherwise the message is parked."""
    text = f"the write may have taken effect, and its check cannot tell: {why}"
    retryable = error is not None and error.retryable
    return FlowError("check", text, status=504, outcome="unknown", retryable=retryable, parks=True, in_doubt=True)
