"""The lines of a validate, route or assign block, which hold expressions and so may hold any text in quotes."""

import json
import re

from flows.language.nodes import Node
from flows.language.readers.base import Invalid, unexpected

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_STRUCTURE = re.compile(rf"{_QUOTED}|#[^\n]*|[][(){{}}\n]")
_SEPARATORS = re.compile(rf"{_QUOTED}|\|+|->")


def statements(body: Node) -> list[Node]:
    """A line goes on while a bracket is open. Blank lines and `#` comments are left out."""
    found = []
    start = depth = 0
    for mark in _STRUCTURE.finditer(body.text):
        sign = mark[0][0]
        depth = max(0, depth + (sign in "([{") - (sign in ")]}"))
        if sign in "#\n" and not depth:
            found.append(body.part(start, mark.start()))
            start = mark.end()
    found.append(body.part(start))
    return [line for line in found if line.text]


def split_outside_quotes(line: Node, separator: str) -> list[Node]:
    parts = []
    start = 0
    for mark in _SEPARATORS.finditer(line.text):
        if mark[0] == separator:
            parts.append(line.part(start, mark.start()))
            start = mark.end()
    return [*parts, line.part(start)]


def quoted_text(node: Node, expected: str) -> str:
    if node.text.startswith(tuple("“”„‘’")):
        raise Invalid(f'found the curly quote {node.text[0]}; use a straight one, "', node)
    if re.fullmatch("'[^']*'", node.text):
        return node.text[1:-1]
    if not node.text.startswith('"'):
        raise unexpected(node, expected)
    try:
        text: str = json.loads(node.text, strict=False)
        text.encode()
    except ValueError:
        raise unexpected(node, expected, r"; inside it, write \" for a quote and \\ for a backslash") from None
    return text
