"""The bytes that an action's `body` stands for."""

from connectors.bindings.base import Input
from flows.message import charsets
from flows.message.body import Body
from flows.message.media import media_of


def payload_of(input: Input, usual_type: str | None = None) -> Body:
    """Text and bytes go as they are. Other values are written as `content_type` says, or else `usual_type`."""
    value, content_type = input["body"], input.get("content_type") or usual_type
    if isinstance(value, str):
        content_type = content_type or "text/plain; charset=utf-8"
        return Body.of_bytes(charsets.encode(value, media_of(content_type).charset), content_type)
    return Body.of_value(value, content_type)
