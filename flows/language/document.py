"""Parses a flow file into its sections. Any text gives a tree, however broken."""

import re
from typing import cast

from flows.language.declarations.blocks import BLOCKS
from flows.language.entries import Line, read_entries, split_lines
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.sections import Document, Fence, Section, SectionKind
from flows.language.source import Source
from flows.language.yaml import YamlReader

HEADINGS = ("Step", "Fault", "Subflow", "Test")

_SECTION = re.compile(r"\s*+(#{1,6})\s*(step|fault|subflow|test)\s*:", re.IGNORECASE)
_OTHER_HEADING = re.compile(r" {0,3}#{2,6}(?!#)\s*(\S+)")
_FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)([^`]*+)")
_BLOCK_SCALAR = re.compile(r"(?:^|\s)[|>][-+0-9]{0,2}(?:\s+#.*)?$")


def parse_document(content: str | bytes, only_frontmatter: bool = False) -> Document:
    return _Parser(Source(content)).parse(only_frontmatter)


class _Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.yaml = YamlReader(source)
        self.lines = split_lines(source.text)
        self.section = Section("frontmatter", Node.raw("", 0), 0)
        self.document = Document(source, self.section, [])
        self.key_lines: list[Line] = []
        self.in_block_scalar = False

    def parse(self, only_frontmatter: bool) -> Document:
        number = 0
        while number < len(self.lines) and not self.source.full and not (only_frontmatter and self.document.sections):
            line = self.lines[number]
            number += 1
            if self.in_block_scalar and line.indent > self.margin:
                self.key_lines.append(line)
            elif heading := _heading(line.text):
                self.open_section(line, heading)
            elif opening := _FENCE.fullmatch(line.text):
                number = self.read_fence(number, opening)
            elif line.text.startswith(">") or (line.text.lstrip().startswith(">") and not self.key_lines):
                self.section.prose.append(line)
            elif other := _OTHER_HEADING.match(line.text):
                self.refuse_heading(line, other[1])
            elif not re.fullmatch("-{3,}", line.text):
                self.add_key_line(line)
        self.close_section(len(self.source.text))
        return self.document

    @property
    def margin(self) -> int:
        return self.key_lines[0].indent

    def add_key_line(self, line: Line) -> None:
        if line.text and not line.text.lstrip().startswith("#"):
            if self.section.fence and self.section.kind in ("step", "fault") and not line.indent:
                self.source.error(line, "found text after the block; keys go above it, and prose begins with `>`")
                if not re.match(r"\w+: ", line.text):
                    return
            self.in_block_scalar = bool(_BLOCK_SCALAR.search(line.text))
        elif not self.key_lines:
            return
        self.key_lines.append(line)

    def refuse_heading(self, line: Line, word: str) -> None:
        hint = suggestion(word, [f"{name}:" for name in HEADINGS]) or "; prose begins with `>`"
        expected = "`## Step:`, `## Fault:`, `## Subflow:` or `## Test:`"
        self.source.error(line, f"found the heading `{excerpt(line.text)}`; expected {expected}{hint}")
        # What follows is likely a step's, so it must not be blamed on the section before.
        self.close_section(line.start)
        self.section = Section("step", Node.raw("", line.start), line.start)

    def open_section(self, line: Line, heading: re.Match[str]) -> None:
        self.close_section(line.start)
        level, kind = len(heading[1]), cast(SectionKind, heading[2].lower())
        name = Node.raw(re.sub(" #+$", "", line.text), line.start).part(heading.end())
        self.section = Section(kind, name, line.start)
        sections = self.document.sections
        if (kind, level) == ("step", 3) and sections and sections[-1].kind == "subflow":
            sections[-1].steps.append(self.section)
            return
        if (kind, level) == ("step", 3):
            self.source.error(line, "`### Step:` belongs under a `## Subflow:`; a step of the flow is `## Step:`")
        elif level != 2:
            self.source.error(line, f"found `{heading[1]} {kind.title()}:`; expected `## {kind.title()}:`")
        sections.append(self.section)

    def close_section(self, end: int) -> None:
        self.section.end = end
        self.section.entries = read_entries(self.key_lines, self.yaml)
        self.key_lines, self.in_block_scalar = [], False
        sections = self.document.sections
        if sections and sections[-1].steps and sections[-1].steps[-1] is self.section:
            sections[-1].end = end

    def read_fence(self, first: int, opening: re.Match[str]) -> int:
        """Read the block whose body begins at line index `first`, and give the index of the line after it."""
        line = self.lines[first - 1]
        stop, closed = self.find_close(first, opening[2])
        if not closed:
            self.source.error(line, f"this block is never closed; expected a line with only {opening[2]}")
        info = Node.raw(line.text, line.start).part(opening.start(3))
        cut = len(info.text.split(maxsplit=1)[0]) if info.text else 0
        start = self.lines[first].start if first < len(self.lines) else line.end
        end = max(start, self.lines[stop].start - 1 if stop < len(self.lines) else len(self.source.text))
        body = Node.raw(self.source.text[start:end], start)
        last = self.lines[stop].end if closed else end
        fence = Fence(line.start, last, info.part(0, cut), info.part(cut), body, len(opening[1]))
        if self.section.kind not in ("step", "fault"):
            self.source.error(line, "a block belongs in a step; begin one with `## Step: name`")
        elif self.section.fence:
            self.source.error(line, "a step holds one block; begin another step for this one")
        else:
            self.section.fence = fence
            if fence.tag.text in BLOCKS and BLOCKS[fence.tag.text].keys:
                fence.entries = read_entries(self.lines[first:stop], self.yaml)
        self.in_block_scalar = False
        return stop + closed

    def find_close(self, first: int, marks: str) -> tuple[int, bool]:
        """The closing line; or, if it was forgotten, the next heading, so that later sections are still read."""
        heading = None
        for number in range(first, len(self.lines)):
            text = self.lines[number].text.lstrip(" \t")
            if text.startswith(marks):
                if not text.strip(marks[0]):
                    return number, True
                if heading is not None:
                    break
            elif heading is None and _heading(text):
                heading = number
        return (len(self.lines) if heading is None else heading), False


def _heading(text: str) -> re.Match[str] | None:
    found = _SECTION.match(text)
    # With one # it is a title or a comment, unless it is spelled exactly like a section.
    return None if found is None or (found[1] == "#" and found[2] not in HEADINGS) else found
