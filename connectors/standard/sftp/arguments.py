"""The paths and the content that an action's input stands for."""

from connectors.bindings.base import Input
from connectors.values import Body, Slots, payload_of
from connectors.wire import NotAllowed

_NAME = Slots(r"[/\\:]|\A[.~]", "it cannot hold `/`, `\\`, `:` or a control character, or begin with a dot or `~`")
_LONGEST_NAME = 255


def path_of(argument: str, input: Input) -> str:
    path = _NAME.filled(argument, input)
    if any(len(name.encode()) > _LONGEST_NAME for name in path.split("/")):
        raise NotAllowed(f"a name in `{argument}` is longer than {_LONGEST_NAME} bytes")
    return path


def content_of(input: Input) -> Body:
    return payload_of(input, path_of("path", input))
