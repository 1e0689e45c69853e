"""Decides what a reply, or the lack of one, says about a call."""

from collections.abc import Sequence

from connectors.alerts import REFUSED_BY_PAGE, is_refusal_page
from connectors.calls import Call, CallFailed, Invocation
from connectors.wire import AnswerLost, AnswerUnusable, NeverSent, Reply, WireError, retry_after
from flows.language.steps import ErrorClass
from flows.message.soap import Fault, read_fault

_RETRYABLE_STATUSES = (408, 425, 429)
# A server sends these after a POST that has worked, to show its result.
_SEE_RESULT = (302, 303)
# SOAP's own codes, and those of WS-Security, for a message that was turned away before any work began.
_REFUSING_FAULTS = (
    *("Client", "Sender", "VersionMismatch", "MustUnderstand", "DataEncodingUnknown", "FailedAuthentication"),
    *("InvalidSecurity", "InvalidSecurityToken", "UnsupportedSecurityToken", "UnsupportedAlgorithm", "FailedCheck"),
    *("SecurityTokenUnavailable", "MessageExpired"),
)
_OTHER_VERSION = {"Client": "Sender", "Sender": "Client", "Server": "Receiver", "Receiver": "Server"}
# What a far end says while it is still at work on a request with the same key.
_KEY_IN_USE = ("409", "ABORTED")
_LONGEST_QUOTE = 500
_CAPITAL_F = ord("F")  # looking for one byte is far quicker than for a word


def failure_of_reply(call: Call, reply: Reply, doubted: bool = False) -> CallFailed | None:
    """A write counts as not done only if the answer proves it. If `doubted`, an earlier sending may have worked."""
    if call.action is not None:
        return _failure_of_action(call, call.action, reply, doubted)
    status, contract = reply.status, call.contract
    if status in contract.accept or (200 <= status < 300 and not _is_fault(reply)):
        return None
    message, codes = f"the far end answered {status}", [str(status)]
    wait = retry_after(reply.header("retry-after"))
    fault = None if 300 <= status < 400 else read_fault(reply.body, reply.header("content-type") or "")
    if fault:
        message += _about(fault)
        codes[:0] = fault.full_code, fault.code, _OTHER_VERSION.get(fault.code, "")
    elif 300 <= status < 400:
        message += ", and redirects are not followed"
    elif is_refusal_page(reply):
        message += f": {REFUSED_BY_PAGE}"
    if told := _told(call, codes, doubted):
        return CallFailed(told, message, reply=reply, retry_after=wait)
    failure, proven = _by_default(status, fault, wait)
    if not (proven or contract.safe_to_repeat):
        failure = "unknown"
    return CallFailed(failure, message, reply=reply, retry_after=wait, in_doubt=contract.writes and not proven)


def _by_default(status: int, fault: Fault | None, wait: float | None) -> tuple[ErrorClass, bool]:
    """The class for a call that is safe to repeat, and whether the answer proves that it had no effect."""
    if status in _RETRYABLE_STATUSES:
        return "retryable", True
    if status == 503:
        # A proxy's 503 may come while the server behind it goes on working. One that asks us back has taken nothing.
        return "retryable", wait is not None
    if fault:
        blames_server = fault.code in ("Server", "Receiver")
        return "fatal", fault.code in _REFUSING_FAULTS or (400 <= status < 500 and not blames_server)
    return ("fatal", status not in _SEE_RESULT) if status < 500 else ("unknown", False)


def _told(call: Call, codes: Sequence[str], doubted: bool) -> ErrorClass | None:
    """What the step's `errors` say, or else the rule for a key that the far end may be working on."""
    errors = call.contract.errors
    if errors and (told := errors.classify(*codes)):
        return told
    return "retryable" if doubted and call.contract.idempotency == "keyed" and codes[-1] in _KEY_IN_USE else None


def _is_fault(reply: Reply) -> bool:
    """Some services send a Fault as a 200. Only a body that has the word, in UTF-8 or UTF-16, is parsed."""
    body = reply.body
    mentioned = _CAPITAL_F in body and (b"Fault" in body or b"F\0a\0u\0l\0t" in body)
    return mentioned and read_fault(body, reply.header("content-type") or "") is not None


def _failure_of_action(call: Call, action: Invocation, reply: Reply, doubted: bool) -> CallFailed | None:
    refusal = action.binding.refusal(action.spec.name, reply)
    if refusal is None:
        return None
    codes = [*filter(None, (refusal.code, refusal.wider))]
    failure = _told(call, codes, doubted) or action.spec.errors.classify(*codes)
    message = f"the far end answered {refusal if len(str(refusal)) <= _LONGEST_QUOTE else refusal.code[:80]}"
    if failure is None:
        message += f", for which the `errors` of `{action.binding.manifest.name}.{action.spec.name}` promise nothing"
    return CallFailed(failure or "unknown", message, reply=reply, retry_after=retry_after(reply.header("retry-after")))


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
