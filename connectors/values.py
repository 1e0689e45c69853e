"""For bindings: the values of messages, and the bodies and addresses that an action's input stands for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from connectors.bindings.base import Input
from connectors.files.reading import type_of
from connectors.wire import NotAllowed
from flows.language.expressions.errors import suggestion
from flows.message import charsets
from flows.message.body import Body
from flows.message.formats import FORMATS
from flows.message.json import decode as from_json
from flows.message.json import encode as to_json
from flows.message.media import media_of
from flows.message.text import text_of
from flows.message.values import Value, read_decimal

__all__ = [
    "UNPRINTABLE",
    "Body",
    "Slots",
    "Value",
    "from_json",
    "payload_of",
    "read_decimal",
    "slot_mistakes",
    "suggestion",
    "text_of",
    "to_json",
    "type_of",
]

_SLOT = re.compile(r"\{(\w+)\}")
# Control characters and halves of characters.
UNPRINTABLE = r"\x00-\x1f\x7f-\x9f\ud800-\udfff"


@dataclass(frozen=True, slots=True)
class Slots:
    """In a topic, a routing key or a path the flow's author writes the shape, and a message only fills its `{slots}`.

    `forbidden` is a pattern for what would make a value more than one part, and `rule` says so in words.
    """

    forbidden: str
    rule: str

    def filled(self, argument: str, input: Input) -> str:
        def value_of(slot: re.Match[str]) -> str:
            value = input.get("params", {}).get(slot[1])
            text = "" if value is None else text_of(value, f"`{argument}`")
            if not text:
                raise NotAllowed(f"`params.{slot[1]}` is null or empty, and `{argument}` needs it")
            if re.search(f"[{UNPRINTABLE}]|{self.forbidden}", text):
                raise NotAllowed(f"`params.{slot[1]}` must be one part of `{argument}`: {self.rule}")
            return text

        return _SLOT.sub(value_of, input[argument])


def slot_mistakes(input: Input, *arguments: str) -> Iterator[tuple[str, str]]:
    params = input.get("params") or {}
    if not isinstance(params, dict):
        return
    slots = {name: argument for argument in arguments for name in _SLOT.findall(str(input.get(argument)))}
    for name in sorted(slots.keys() - params.keys()):
        yield slots[name], f"`{{{name}}}` needs a value: add `{name}` to `params`"
    for name in sorted(params.keys() - slots.keys()):
        yield "params", f"there is no `{{{name}}}` in `{'` or `'.join(arguments)}`"


def payload_of(input: Input, file_name: str | None = None) -> Body:
    """Text and bytes in `body` go as they are. Other values are written as `content_type` says, or else the name."""
    value, content_type = input["body"], input.get("content_type")
    if not content_type and file_name:
        format = FORMATS[media_of(named := type_of(file_name)).format]
        content_type = named if format.is_written and not format.is_plain else None
    if isinstance(value, str):
        content_type = content_type or "text/plain; charset=utf-8"
        return Body.of_bytes(charsets.encode(value, media_of(content_type).charset), content_type)
    return Body.of_value(value, content_type or None)
