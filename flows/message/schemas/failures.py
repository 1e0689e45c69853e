"""How the ways in which a message misses its schema are worded."""

from collections.abc import Iterable, Sequence
from itertools import islice

from flows.message.errors import MessageError
from flows.message.json import encode

MAX_FAILURES = 50
MAX_LENGTH = 400
MAX_ECHO = 60
UNFINISHED = "there may be more"

Path = tuple[str | int, ...]


class SchemaError(MessageError):
    """A message does not fit its schema. Each of `failures` names a place and what is wrong there."""

    def __init__(self, failures: Iterable[str]) -> None:
        found = [each[:MAX_LENGTH] + "…" * (len(each) > MAX_LENGTH) for each in islice(failures, MAX_FAILURES + 1)]
        self.failures = found if len(found) <= MAX_FAILURES else [*found[:-1], UNFINISHED]
        rest = "; …" if len(found) > 3 else ""
        super().__init__(f"the message does not fit the schema: {'; '.join(found[:3])}{rest}")


def quoted(text: str) -> str:
    """Long text is left out whole: a part of a secret would escape masking."""
    return f'"{text}"' if len(text) <= MAX_ECHO else f"a text of {len(text):,} characters"


def path_text(path: Sequence[object]) -> str:
    def step_text(step: object) -> str:
        if not isinstance(step, str) or step == "*":
            return f"[{step}]" if isinstance(step, int) else "[*]"
        return f".{step}" if step.isidentifier() else f"[{encode(step[:MAX_ECHO]).decode()}]"

    return "$" + "".join(map(step_text, path))
