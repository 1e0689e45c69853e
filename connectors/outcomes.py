"""Decides what a reply, or the lack of one, says about a call."""

from connectors.calls import Call, CallFailed, FailureClass, Invocation
from connectors.wire import AnswerLost, AnswerUnusable, NeverSent, Reply, WireError, retry_after
from flows.message.soap import Fault, read_fault

RETRYABLE_STATUSES = frozenset({408, 425, 429, 503})
_LONGEST_QUOTE = 500
_CAPITAL_F = ord("F")  # looking for one byte is far quicker than for a word


def failure_of_reply(call: Call, reply: Reply) -> CallFailed | None:
    if call.action is not None:
        return _failure_of_action(call.action, reply)
    status = reply.status
    if status in call.contract.accept or (200 <= status < 300 and not _is_fault(reply)):
        return None
    failure: FailureClass = "retryable" if status in RETRYABLE_STATUSES else "fatal" if status < 500 else "unknown"
    message = f"the far end answered {status}"
    if 300 <= status < 400:
        message += ", and redirects are not followed"
    elif fault := read_fault(reply.body, reply.header("content-type") or ""):
        # SOAP 1.1 sends every Fault as a 500, but a Fault is a definite no.
        failure = "fatal" if failure == "unknown" else failure
        message += _about(fault)
    return CallFailed(failure, message, reply=reply, retry_after=retry_after(reply.header("retry-after")))


def _is_fault(reply: Reply) -> bool:
    """Some services send a Fault as a 200. Only a body that has the word, in UTF-8 or UTF-16, is parsed."""
    body = reply.body
    mentioned = _CAPITAL_F in body and (b"Fault" in body or b"F\0a\0u\0l\0t" in body)
    return mentioned and read_fault(body, reply.header("content-type") or "") is not None


def _failure_of_action(action: Invocation, reply: Reply) -> CallFailed | None:
    refusal = action.binding.refusal(action.spec.name, reply)
    if refusal is None:
        return None
    failure = action.spec.errors.classify(*filter(None, (refusal.code, refusal.wider)))
    message = f"the far end answered {refusal if len(str(refusal)) <= _LONGEST_QUOTE else refusal.code[:80]}"
    if failure == "unknown":
        message += f", for which the `errors` of `{action.binding.manifest.name}.{action.spec.name}` promise nothing"
    return CallFailed(failure, message, reply=reply, retry_after=retry_after(reply.header("retry-after")))


def _about(fault: Fault) -> str:
    """Long text is left out whole: a part of a secret would escape masking."""
    quote = f"{fault.full_code}: {fault.reason}"
    return f" with the SOAP Fault {quote}" if len(quote) <= _LONGEST_QUOTE else " with a SOAP Fault"


def failure_of_wire(call: Call, error: WireError) -> CallFailed:
    if isinstance(error, AnswerUnusable):
        by_status = failure_of_reply(call, Reply(error.status, [], b""))
        return by_status or CallFailed("fatal", str(error), in_doubt=True)
    if isinstance(error, AnswerLost):
        return CallFailed("unknown", str(error), timed_out=error.timed_out)
    return CallFailed("retryable" if isinstance(error, NeverSent) else "fatal", str(error))
