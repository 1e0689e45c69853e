"""A delivery's answer in gRPC's terms: a code, a line of detail, and trailing metadata."""

import string
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from grpc import StatusCode

from flows.delivery.answers import PROBLEM, Answer
from flows.message import json
from flows.message.errors import MessageError
from flows.message.values import Value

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


async def end_with(context: Any, answer: Answer) -> None:
    """The detail is a problem's step and cause, or else what the flow answered. It ends by raising."""
    trailers, problem = trailers_of(answer), _problem(answer)
    if "detail" in problem:
        detail = f"{problem['step']}: {problem['detail']}" if "step" in problem else str(problem["detail"])
    else:
        detail = answer.body[: _DETAIL_BYTES + 1].decode(errors="replace")
    if "kind" in problem:
        trailers.append(("farend-error-kind", quote(str(problem["kind"])[:100])))
    await context.abort(code_of(answer), _cut(detail), tuple(trailers))


def _problem(answer: Answer) -> dict[str, Value]:
    # A flow may pass on a far end's document of this type, whatever it holds.
    with suppress(MessageError):
        if answer.content_type == PROBLEM and isinstance(document := json.decode(answer.body), dict):
            return document
    return {}


def _cut(text: str) -> str:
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
