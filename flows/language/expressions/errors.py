"""What can be wrong with an expression: in its text, or with the values that it meets."""

from dataclasses import dataclass
from difflib import get_close_matches
from collections.abc import Iterable


class ExpressionError(Exception):
    """An expression cannot be evaluated. The message names it, and quotes no long value."""


class NullInText(ExpressionError):
    """Null reached a place that needs text. For a key, such as `dedup_key`, that is the sender's fault."""


class Unfit(Exception):
    """An operator or function cannot use a value. Its closure turns this into an ExpressionError."""


@dataclass(frozen=True, slots=True)
class Mistake:
    """An error that shows in the text. `offset` and `end` are indexes into the text that was compiled."""

    offset: int
    message: str
    end: int | None = None


def excerpt(text: str, limit: int = 60) -> str:
    """The start of a piece of source, on one line."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, if any is near."""
    by_case = {each.lower(): each for each in known}
    matches = get_close_matches(name[:60].lower(), by_case, n=1, cutoff=0.7)
    return f"; did you mean `{by_case[matches[0]]}`?" if matches else ""
