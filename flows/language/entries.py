"""The keys of a section or of a block. Each is parsed on its own, so that one mistake hides no other."""

import re
from typing import NamedTuple

from flows.language.expressions.errors import excerpt
from flows.language.nodes import Entry, Node
from flows.language.source import Extent
from flows.language.yaml import YamlReader

# The value of these is an expression: the rest of the line, whatever YAML would make of it.
RAW_KEYS = frozenset({"when", "over"})

_KEY = re.compile(r"""(?:([\w.-]+)|"([^"]*)"|'([^']*)')[ \t]*:(?:[ \t]|$)""")
# YAML would take its first star for an alias.
_STARRED_CRON = re.compile(r"\s*\*[/ ](?:[^#]|(?<! )#)*+")
_INVISIBLE = re.compile("[\u00a0\u2000-\u200f\u202f\u3000\ufeff]")


class Line(NamedTuple):
    """`text` has no line break and no trailing blanks."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip(" "))


def split_lines(text: str, start: int = 0) -> list[Line]:
    lines = []
    for line in text.split("\n"):
        lines.append(Line(start, line.rstrip(" \t")))
        start += len(line) + 1
    return lines


def read_entries(lines: list[Line], yaml: YamlReader) -> dict[str, Entry]:
    """The keys in `lines`, which may leave out lines of the file. A value that cannot be read is a broken node."""
    entries: dict[str, Entry] = {}
    for group in _groups(lines):
        first = group[0]
        found = _KEY.match(first.text, first.indent)
        if found is None:
            yaml.source.error(Extent(first.start + first.indent, first.end), _why_no_key(first.text.lstrip(" ")))
            continue
        name = found[found.lastindex or 1]
        key = Node.raw(name, first.start + found.start(found.lastindex or 1))
        if name in RAW_KEYS:
            value = _raw_value(group, found.end(), yaml)
        elif name == "schedule" and len(group) == 1 and (cron := _STARRED_CRON.match(first.text, found.end())):
            value = Node.raw(first.text, first.start).part(*cron.span())
        else:
            node = yaml.read(_piece(group, found.end()), first.start)
            pairs = list(node.entries.values())
            value = pairs[0].value if pairs else Node("broken", key.end, group[-1].end)
            for other in pairs[1:]:
                yaml.add(entries, *other)
            if not pairs and node.kind not in ("broken", "map"):
                yaml.source.error(key, _why_no_key(name))
        yaml.add(entries, key, value)
    return entries


def _groups(lines: list[Line]) -> list[list[Line]]:
    """The lines of each key, without the comments and blank lines that follow it."""
    groups: list[list[Line]] = []
    margin = None
    waiting: list[Line] = []
    for line in lines:
        content = line.text.lstrip(" \t")
        if not content or (content.startswith("#") and (margin is None or line.indent <= margin)):
            waiting.append(line)
            continue
        if margin is None or (line.indent <= margin and not _continues(line.text[line.indent :])):
            margin = line.indent
            groups.append([line])
        else:
            groups[-1] += [*waiting, line]
        waiting = []
    return groups


def _continues(text: str) -> bool:
    return text.startswith(("- ", "]", "}", "\t")) or text == "-"


def _piece(group: list[Line], after_key: int) -> str:
    """The text of a group, padded so that every character keeps its offset."""
    first = group[0]
    value = first.text[after_key:].lstrip(" \t")
    parts = [first.text[: len(first.text) - len(value)].replace("\t", " "), value]
    end = first.end
    for line in group[1:]:
        parts += [" " * (line.start - end - 1), "\n", line.text]
        end = line.end
    return "".join(parts) + "\n"


def _raw_value(group: list[Line], after_key: int, yaml: YamlReader) -> Node:
    more = [line for line in group[1:] if line.text and not line.text.lstrip().startswith("#")]
    if more:
        message = "an expression here is the rest of its key's line, and cannot go on; check the indentation"
        yaml.source.error(more[0], message)
        return Node("broken", group[0].start + after_key, more[-1].end)
    return Node.raw(group[0].text, group[0].start).part(after_key)


def _why_no_key(text: str) -> str:
    if text.startswith("\t"):
        return "found a tab; YAML is indented and spaced with spaces"
    if invisible := _INVISIBLE.search(re.split(r"(?<=:.)", text, maxsplit=1)[0]):
        return f"found the invisible character U+{ord(invisible[0]):04X}; use a plain space"
    if cramped := re.match(r"(\w+):\S", text):
        return f"expected a space after `{cramped[1]}:`"
    return f"found `{excerpt(text)}`; expected `key: value`, a fenced block, a section, or prose that begins with `>`"
