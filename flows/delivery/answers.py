"""What a delivery tells its door, whatever its protocol."""

from http import HTTPStatus

from msgspec import Struct, json, msgpack

from connectors.calls import HeaderPairs
from flows.engine.errors import FlowError
from tenants.crypto import seal, unseal
from tenants.gate import Refusal

PROBLEM = "application/problem+json"
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Answer(Struct, array_like=True, gc=False):
    """`delivery` is the journal row whose body this is, if there is one. It is stored as an array, for duplicates."""

    outcome: str
    status: int
    headers: HeaderPairs
    content_type: str
    body: bytes
    delivery: str | None = None

    def sealed(self) -> bytes:
        return seal(_encode(self))


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Answer).decode


def stored_answer(sealed: bytes) -> Answer:
    return _decode(unseal(sealed))


def problem(
    outcome: str, status: int, kind: str, detail: str, retry_after: float | None = None, **members: object
) -> Answer:
    """An RFC 9457 document."""
    document = {"type": "about:blank", "title": _PHRASES.get(status, "Error"), "status": status, "detail": detail}
    document |= {"kind": kind, **{name: value for name, value in members.items() if value}}
    headers = [] if retry_after is None else [("Retry-After", str(max(1, round(retry_after))))]
    return Answer(outcome, status, headers, PROBLEM, json.encode(document))


def problem_of(error: FlowError, status: int | None = None) -> Answer:
    return problem(
        error.outcome,
        status or error.status,
        error.kind,
        error.message,
        error.retry_after,
        step=error.step,
        failures=error.failures,
    )


def refused(refusal: Refusal) -> Answer:
    return problem("refused", refusal.status, refusal.reason, refusal.detail, refusal.retry_after)


def accepted(full_name: str, message_id: str) -> Answer:
    location = f"/outcomes/{full_name}/{message_id}"
    body = f'{{"id":"{message_id}","outcome":"queued","location":"{location}"}}'.encode()
    return Answer("queued", 202, [("Location", location)], "application/json", body, message_id)


def not_recorded(sent: bool) -> Answer:
    if sent:
        return problem("unknown", 504, "unavailable", "A call went out, but its outcome could not be recorded.")
    return problem("refused", 503, "unavailable", "The database is unavailable. Nothing was sent; try again.", 2)
