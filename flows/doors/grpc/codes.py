"""An answer of the bracket in gRPC's terms: a code, a line of detail, and trailing metadata."""

import string
from urllib.parse import quote

from grpc import StatusCode

from flows.delivery.answers import PROBLEM, Answer
from flows.message.body import Body
from flows.message.errors import MessageError

Metadata = list[tuple[str, str]]

_CODES = {
    400: StatusCode.INVALID_ARGUMENT,
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    409: StatusCode.ABORTED,
    413: StatusCode.RESOURCE_EXHAUSTED,
    422: StatusCode.INVALID_ARGUMENT,
    429: StatusCode.RESOURCE_EXHAUSTED,
    501: StatusCode.UNIMPLEMENTED,
    502: StatusCode.UNAVAILABLE,
    503: StatusCode.UNAVAILABLE,
    504: StatusCode.DEADLINE_EXCEEDED,
}
# Clients drop an answer with over 8 KiB of metadata, in which a byte of the detail may take three.
_DETAIL_BYTES = 1500
_PRINTABLE = string.punctuation + " "
_NAME_CHARACTERS = frozenset(string.ascii_lowercase + string.digits + "-_.")


def code_of(answer: Answer) -> StatusCode:
    if answer.outcome == "unknown" and answer.status == 504:
        return StatusCode.UNKNOWN
    return _CODES.get(answer.status) or (StatusCode.FAILED_PRECONDITION if answer.status < 500 else StatusCode.INTERNAL)


def detail_of(answer: Answer) -> str:
    """A problem's cause and step, or else what the flow answered."""
    text = answer.body[: _DETAIL_BYTES + 1].decode(errors="replace")
    if answer.content_type == PROBLEM:
        try:
            problem = Body.of_bytes(answer.body, PROBLEM).value
            text = f"{problem['step']}: {problem['detail']}" if "step" in problem else str(problem["detail"])
        except (MessageError, KeyError, TypeError):
            pass  # A flow may pass on a far end's document of this type, whatever it holds.
    raw = text.encode()
    return text if len(raw) <= _DETAIL_BYTES else raw[:_DETAIL_BYTES].decode(errors="ignore") + "..."


def trailers_of(answer: Answer) -> Metadata:
    trailers = [("farend-outcome", answer.outcome)]
    if answer.delivery:
        trailers.append(("farend-delivery-id", answer.delivery))
    for name, value in answer.headers:
        name = name.lower()
        is_reserved = name.startswith(("grpc-", "content-")) or name.endswith("-bin")
        if _NAME_CHARACTERS.issuperset(name) and not is_reserved:
            trailers.append((name, quote(value, _PRINTABLE)))
    return trailers
