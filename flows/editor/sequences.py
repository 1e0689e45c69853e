"""The sequences of a flow by the ids that the diagram gives them, and the text that goes with each step."""

import re

from flows.language.drafts import Draft, Sequences
from flows.language.sections import Document, Section
from flows.language.source import Extent

MAIN, FAULT, SUBFLOW = "main", "fault", "subflow:"


def by_id(sequences: Sequences | None) -> dict[str, list[Draft]]:
    if sequences is None:
        return {MAIN: [], FAULT: []}
    subflows = {SUBFLOW + name: drafts for name, drafts in sequences.subflows.items()}
    return {MAIN: sequences.main, FAULT: sequences.fault, **subflows}


class Pieces:
    """The file, cut at the ends of lines into one piece for each heading.

    A piece begins with the line break and blank lines above its heading, so pieces can change places and leave the
    end of the file as it is. A paragraph of comments that touches a heading goes with that heading.
    """

    def __init__(self, document: Document) -> None:
        self.text = document.source.text
        starts = [each.start for section in document.sections for each in (section, *section.steps)]
        cuts = [self._cut(above, start) for above, start in zip([0, *starts], starts, strict=False)]
        cuts.append(self._before_blank_lines(len(self.text)))
        self.frontmatter = Extent(0, cuts[0])
        self._by_start = {start: Extent(cuts[index], cuts[index + 1]) for index, start in enumerate(starts)}
        self.end = cuts[-1]

    def of(self, section: Section) -> Extent:
        """For a subflow, the part above its first step."""
        return self.frontmatter if section.kind == "frontmatter" else self._by_start[section.start]

    def text_of(self, piece: Extent) -> str:
        return self.text[piece.start : piece.end]

    def texts(self) -> list[str]:
        return [self.text_of(piece) for piece in (self.frontmatter, *self._by_start.values())]

    def _cut(self, heading_above: int, heading: int) -> int:
        lines = self.text[heading_above:heading].split("\n")[1:-1]
        start = heading
        while lines and re.match("#(?!#)", lines[-1]):
            start -= len(lines.pop()) + 1
        return self._before_blank_lines(start if lines and not lines[-1].strip() else heading)

    def _before_blank_lines(self, offset: int) -> int:
        end = offset
        while end and self.text[end - 1] in " \t\n":
            end -= 1
        line_break = self.text.find("\n", end, offset)
        return offset if line_break < 0 else line_break
