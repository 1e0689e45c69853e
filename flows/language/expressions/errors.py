"""What can be wrong with an expression: in its text, or with the values that it meets."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

# Words that people bring from other tools. By its spelling, `async` would be taken for its opposite.
_OUR_WORDS = {"async": "queue", "url": "endpoint", "if": "when", "touppercase": "upper", "tolowercase": "lower"}


class ExpressionError(Exception):
    """An expression cannot be evaluated. The message names it, and quotes no value: that could be a secret."""


class NullInText(ExpressionError):
    """Null reached a place that needs text. For a key, such as `dedup_key`, that is the sender's fault."""


class Unfit(ExpressionError):
    """A value cannot be used. Whoever knows the expression raises `at` in its place."""

    def at(self, source: str) -> ExpressionError:
        return ExpressionError(f"`{source}`: {self}")


class UnfitNull(Unfit):
    def at(self, source: str) -> ExpressionError:
        return NullInText(f"`{source}`: {self}")


@dataclass(frozen=True, slots=True)
class Mistake:
    """An error that shows in the text. `offset` and `end` are indexes into the text that was compiled."""

    offset: int
    message: str
    end: int | None = None


class Malformed(Exception):
    """A mistake after which the rest of the text cannot be read."""

    def __init__(self, offset: int, message: str, end: int | None = None) -> None:
        super().__init__(message)
        self.mistake = Mistake(offset, message, end)


def excerpt(text: str, start: int = 0, end: int | None = None) -> str:
    """The start of a piece of source, on one line."""
    line = " ".join(text[start : min(start + 240, len(text) if end is None else end)].split())
    return line if len(line) <= 60 else line[:59] + "…"


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, if any is near."""
    by_case = {each.lower(): each for each in known}
    word = name[:60].lower()
    ours = _OUR_WORDS.get(word, "")
    matches = [ours] if ours and ours in by_case else get_close_matches(word, by_case, n=1, cutoff=0.7)
    return f"; did you mean `{by_case[matches[0]]}`?" if matches else ""
