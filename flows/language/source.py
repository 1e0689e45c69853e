"""The text of a file, and the findings that are made in it."""

import re
from bisect import bisect_right
from typing import NamedTuple, Protocol

from flows.language.findings import Finding, Severity, Span

MAX_FILE_SIZE = 1024 * 1024
MAX_FINDINGS = 200
MAX_MESSAGE = 800

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


class Located(Protocol):
    """Anything that lies between two offsets of a Source's text."""

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


class Extent(NamedTuple):
    start: int
    end: int


class Source:
    """`text` has no BOM and ends its lines with LF, which changes no line and no column. It is empty if unreadable."""

    def __init__(
        self, content: str | bytes, advice: str = "move stylesheets and schemas to files of their own"
    ) -> None:
        self.findings: list[Finding] = []
        self.failed = False
        problem = None
        if len(content) > MAX_FILE_SIZE:
            content, problem = "", f"the file is larger than 1 MiB; {advice}"
        elif isinstance(content, bytes):
            try:
                content = content.decode()
            except UnicodeDecodeError as error:
                problem = f"the byte {error.object[error.start]:#04x} is not UTF-8; save the file as UTF-8"
                content = error.object[: error.start].decode()
        text = content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if control := _CONTROL.search(text):
            problem = f"found the control character U+{ord(control[0]):04X}; save the file as plain UTF-8 text"
            text = text[: control.start()]
        self.text = text
        self.line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        if problem:
            self.error(Extent(len(text), len(text)), problem)
            self.text = ""

    @property
    def full(self) -> bool:
        """Whether so much is wrong that it is no use to look for more."""
        return len(self.findings) >= MAX_FINDINGS

    def line_of(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def span(self, where: Located) -> Span:
        start, end = min(where.start, len(self.text)), min(where.end, len(self.text))
        line, end_line = self.line_of(start), self.line_of(end)
        return Span(line, start - self.line_starts[line - 1] + 1, end_line, end - self.line_starts[end_line - 1] + 1)

    def error(self, where: Located, message: str) -> None:
        self.failed = True
        self._add(where, message, "error")

    def warning(self, where: Located, message: str) -> None:
        self._add(where, message, "warning")

    def _add(self, where: Located, message: str, severity: Severity) -> None:
        # Warnings leave room for the errors that explain a refusal.
        if len(self.findings) < (MAX_FINDINGS if severity == "error" else MAX_FINDINGS // 2):
            one_line = " ".join(message[:MAX_MESSAGE].splitlines())
            self.findings.append(Finding.at(self.span(where), one_line, severity))
