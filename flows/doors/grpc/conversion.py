"""Between a call's messages and a flow's bodies. A request becomes JSON, so the queue and masking treat it as any."""

from collections.abc import Sequence

from flows.delivery.answers import Answer
from flows.doors.outcomes import PREFIX as OUTCOMES
from flows.message import json
from flows.message.body import Body
from flows.message.proto.contract import Method
from flows.message.proto.reading import Allowance

_LEAST_FIELDS = 10_000


def request_body(method: Method, wires: Sequence[bytes], ceiling: int) -> bytes:
    """Raises MessageError, or TooManyFields."""
    allowance, read = Allowance(max(ceiling // 4, _LEAST_FIELDS)), method.request.read
    if method.client_streaming and not method.server_streaming:
        return json.encode([read(wire, allowance) for wire in wires])
    return json.encode(read(wires[0], allowance))


def replies_of(method: Method, answer: Answer) -> list[bytes]:
    """The messages that say this answer. Raises MessageError."""
    write = method.response.write
    value = None if _is_silent(answer) else Body.of_bytes(answer.body, answer.content_type).value
    if not method.server_streaming:
        return [method.response.empty() if value is None else write(value)]
    if isinstance(value, list):
        return [write(each, f"$[{index}]") for index, each in enumerate(value)]
    return [] if value is None else [write(value)]


def _is_silent(answer: Answer) -> bool:
    """A 202 for a queued message has a body, but that is ours and not the flow's. So has its replay."""
    is_receipt = answer.status == 202 and any(value.startswith(OUTCOMES) for _, value in answer.headers)
    return is_receipt or answer.status == 204
