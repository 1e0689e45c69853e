"""How an action's input becomes a method's messages."""

from flows.message.errors import MessageError
from flows.message.proto import types
from flows.message.proto.contract import Method
from flows.message.values import Value


def why_not(method: Method) -> str | None:
    if method.client_streaming and method.server_streaming:
        return "it is a two-way stream, and an action sends all before it reads"
    return None


def input_key(method: Method) -> str:
    """The one field that holds the request, where that is a stream or not an object of fields."""
    if method.client_streaming:
        return "messages"
    return "value" if types.special_name(method.request.descriptor) else ""


def messages_of(method: Method, input: dict[str, Value]) -> list[bytes]:
    """Raises MessageError."""
    key = input_key(method)
    if not method.client_streaming:
        return [method.request.write(input.get(key), key) if key else method.request.write(input, "input")]
    if not isinstance(input.get(key), list):
        raise MessageError(f"`{key}` must be a list")
    return [method.request.write(each, f"{key}[{index}]") for index, each in enumerate(input[key])]
