"""What is wrong with a file, and where."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]


class Span(NamedTuple):
    """A run of characters. Lines and columns count from 1, and the end column is just past the last character."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True, slots=True, order=True)
class Finding:
    """An error stops publication; a warning does not."""

    line: int
    column: int
    message: str
    severity: Severity = "error"
    end_line: int = 0
    end_column: int = 0

    @classmethod
    def at(cls, span: Span, message: str, severity: Severity = "error") -> "Finding":
        return cls(span.line, span.column, message, severity, span.end_line, span.end_column)

    def render(self, file: str) -> str:
        label = "warning: " if self.severity == "warning" else ""
        return f"{file}:{self.line}:{self.column}: {label}{self.message}"
