"""Topics, routing keys and paths: the flow's author writes the shape, and a message only fills its `{slots}`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from connectors.bindings.base import Input
from connectors.wire import NotAllowed
from flows.message.text import text_of

_SLOT = re.compile(r"\{(\w+)\}")
# Control characters and halves of characters.
UNPRINTABLE = r"\x00-\x1f\x7f-\x9f\ud800-\udfff"


@dataclass(frozen=True, slots=True)
class Slots:
    """`forbidden` is a pattern for what would make a value more than one part, and `rule` says so in words."""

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
