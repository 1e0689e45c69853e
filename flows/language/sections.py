"""A flow file as a tree of sections, keys and blocks."""

from dataclasses import dataclass, field
from typing import Literal

from flows.language.entries import Line
from flows.language.nodes import Entry, Node
from flows.language.source import Source

SectionKind = Literal["frontmatter", "step", "fault", "subflow", "test"]


@dataclass(slots=True)
class Fence:
    """A fenced block, from its opening to its closing line. `entries` are the keys of one whose body is YAML."""

    start: int
    end: int
    tag: Node
    argument: Node
    body: Node
    indent: int
    entries: dict[str, Entry] = field(default_factory=dict)


@dataclass(slots=True)
class Section:
    """From a heading to the next, with its prose and blank lines. A subflow ends where its last step does."""

    kind: SectionKind
    name: Node
    start: int
    end: int = 0
    entries: dict[str, Entry] = field(default_factory=dict)
    fence: Fence | None = None
    prose: list[Line] = field(default_factory=list)
    steps: list["Section"] = field(default_factory=list)


@dataclass(slots=True)
class Document:
    """Every `start` and `end` in the tree is an offset into `source.text`; `source.span` gives lines and columns."""

    source: Source
    frontmatter: Section
    sections: list[Section]

    def of_kind(self, kind: SectionKind) -> list[Section]:
        return [section for section in self.sections if section.kind == kind]

    def steps(self) -> list[Section]:
        """The steps of every sequence, in the order of the file."""
        nested = (each.steps if each.kind == "subflow" else [each] for each in self.sections if each.kind != "test")
        return [step for steps in nested for step in steps]
