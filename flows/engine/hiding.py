"""Tells the journal the masked values that a step takes from the assigns, since its row may not show their source."""

from collections.abc import Iterator
from contextlib import suppress

from flows.engine.frame import Frame, Part
from flows.language.program import Program
from flows.language.steps import Step
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.masking.rules import MaskedNames
from flows.message.text import text_of
from flows.message.values import Value

Path = tuple[str | int, ...]


def hide_assigns(program: Program, step: Step) -> Part | None:
    def is_masked(path: Path) -> bool:
        return path[0] in program.masked_assigns or any(masks(name) for name in path if isinstance(name, str))

    read = {each.steps for each in step.reads if each.root == "assigns" and each.steps}
    if not read:
        return None
    masks = MaskedNames(program.mask).masks
    paths = [path for path in read if is_masked(path)]

    def part(frame: Frame, result: Body) -> Body:
        for path in paths:
            with suppress(MessageError):
                frame.run.port.hide(_texts(frame.token.assigns, path))
        return result

    return part if paths else None


def _texts(value: Value, path: Path) -> Iterator[str]:
    if isinstance(value, dict):
        # By `items`, which passes over a lost reply.
        for name, item in value.items():
            if not path or name == path[0]:
                yield from _texts(item, path[1:])
    elif isinstance(value, list):
        index = path[0] if path else None
        for item in value[index : index + 1 or None] if isinstance(index, int) else value:
            yield from _texts(item, path[1:])
    elif not (path or value is None or isinstance(value, bool)):
        yield value.decode(errors="replace") if isinstance(value, bytes) else text_of(value, "")
