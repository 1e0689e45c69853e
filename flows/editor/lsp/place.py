"""What is being written at the cursor. This reads the text up to it, because a half-typed value has no tree."""

import re
from dataclasses import dataclass
from typing import Literal

from flows.language.declarations.blocks import BLOCKS
from flows.language.entries import RAW_KEYS
from flows.language.sections import Fence, Section

Kind = Literal["heading", "tag", "key", "value", "expression", "body", "nothing"]

_EXPRESSION_BLOCKS = ("validate", "condition", "route", "compose", "assign")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'[^']*+'"""
_YAML = re.compile(
    rf"""(?P<key>(?<![\w.-])[\w.-]++|{_QUOTED}) *+:(?= |$)"""
    rf"""|(?<!\w)(?:{_QUOTED}|["'].*)|(?P<comment>(?<!\S)#.*)|[][{{}},]"""
)


@dataclass(frozen=True)
class Place:
    """`before` is the line up to the cursor, or as much of it as is an expression.

    `path` has the keys that lead here, from the top of `section` or, where there is a `block`, of that.
    """

    kind: Kind
    section: Section
    offset: int
    before: str
    path: tuple[str, ...] = ()
    block: str = ""


def place_at(text: str, section: Section, offset: int) -> Place:
    line_start = text.rfind("\n", 0, offset) + 1
    before, fence = text[line_start:offset], section.fence
    if fence and fence.start < line_start <= fence.body.end:
        return _in_block(text, section, fence, offset, before)
    if re.fullmatch(r"#{2,3} *\w*", before):
        return Place("heading", section, offset, before)
    if fence and line_start == fence.start:
        return Place("tag", section, offset, before)
    on_heading = section.kind != "frontmatter" and line_start == section.start
    if on_heading or before.startswith(">") or (fence and offset > fence.start):
        return Place("nothing", section, offset, before)
    return _in_keys(text[section.start : offset], section, offset, 0)


def _in_block(text: str, section: Section, fence: Fence, offset: int, before: str) -> Place:
    tag, body = fence.tag.text, text[fence.body.start : offset]
    if tag in BLOCKS and BLOCKS[tag].keys:
        return _in_keys(body, section, offset, fence.indent, tag)
    if tag in _EXPRESSION_BLOCKS:
        return Place("expression", section, offset, before, block=tag)
    if tag == "ntd" and (expression := _open_template(body)) is not None:
        return Place("expression", section, offset, expression, block=tag)
    return Place("body", section, offset, before, block=tag)


def _open_template(text: str) -> str | None:
    """The last line of a `{{` or `{%` that is not closed yet."""
    opened = max(text.rfind("{{"), text.rfind("{%"))
    return text[opened + 2 :].rpartition("\n")[2] if opened > max(text.rfind("}}"), text.rfind("%}")) else None


def _in_keys(text: str, section: Section, offset: int, margin: int, block: str = "") -> Place:
    lines = text.split("\n")
    # Beginning at the last outermost key keeps a bracket that was left open above from counting.
    outermost = re.compile(rf" {{0,{margin}}}[\w\"']")
    first = max((number for number, line in enumerate(lines) if outermost.match(line)), default=0)
    lines = lines[first:] if lines[-1] else [""]
    kind, path = _scan(lines)
    if kind != "nothing" and path and path[0] in RAW_KEYS:
        return Place("expression", section, offset, lines[-1].partition(":")[2], path, block)
    if kind != "nothing" and (expression := _open_template("\n".join(lines))) is not None:
        return Place("expression", section, offset, expression, path, block)
    return Place(kind, section, offset, lines[-1], path, block)


def _scan(lines: list[str]) -> tuple[Kind, tuple[str, ...]]:
    by_column: dict[int, str] = {}
    brackets: list[list[str]] = []  # each with the key that is being given a value in it
    kind: Kind = "key"
    for line in [*filter(str.strip, lines[:-1]), lines[-1]]:
        column = len(line) - len(line.lstrip(" -"))
        if not brackets and not line.lstrip().startswith("#"):
            kind, by_column = "key", {at: key for at, key in by_column.items() if at < column}
        value_start = column
        for token in _YAML.finditer(line, column):
            mark, key = token[0], (token["key"] or "").strip("\"'")
            if token["comment"]:
                kind = "nothing"
            elif key and brackets:
                brackets[-1][1] = brackets[-1][1] or key
            elif key and kind == "key":
                kind, by_column[column], value_start = "value", key, token.end()
            elif mark in "[{" and (brackets or not line[value_start : token.start()].strip()):
                brackets.append([mark, ""])
            elif mark in "]}" and brackets:
                brackets.pop()
            elif mark == "," and brackets:
                brackets[-1][1] = ""
    if brackets and not any(token["comment"] for token in _YAML.finditer(lines[-1])):
        kind = "key" if brackets[-1] == ["{", ""] else "value"
    return kind, (*by_column.values(), *(key for _, key in brackets if key))
