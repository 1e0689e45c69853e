"""Cuts an expression into words, and explains the slips that show in a single one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from flows.language.expressions.errors import Malformed

NAME = r"[^\W\d]\w*"
STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""

_WORD = re.compile(
    rf"""\s*+(?:
      (?P<PARAMETERS>(?:{NAME}+|\(\s*+{NAME}+(?:\s*+,\s*+{NAME}+)*+\s*+\))\s*+=>)
    | (?P<COMPARE>not\s++in\b|[=!]=(?!=)|[<>]=|<(?!>)|>)
    | (?P<NAME>{NAME})
    | (?P<STRING>{STRING})
    | (?P<NUMBER>[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)
    | (?P<sign>\?\?|\?(?!\.)|[-+*/%$.,:()\[\]{{}}])
    | (?P<other>[=!]==|=>|<>|&&|\|\||\?\.|\S)
    )""",
    re.VERBOSE,
)
_COLON = re.compile(r"\s*:")
_ESCAPE = re.compile(r"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})|\\u([0-9a-fA-F]{4})|\\(.)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'", "/": "/"}

_KINDS = {
    "and": "AND",
    "or": "OR",
    "not": "NOT",
    "in": "COMPARE",
    "true": "CONSTANT",
    "false": "CONSTANT",
    "null": "CONSTANT",
    "$": "NAME",
    "??": "DEFAULT",
    "?": "QUESTION",
    "+": "PLUS",
    "-": "MINUS",
    "*": "STAR",
    "/": "DIVIDE",
    "%": "DIVIDE",
    ".": "DOT",
    ",": "COMMA",
    ":": "COLON",
    "(": "OPEN",
    ")": "CLOSE",
    "[": "OPEN_LIST",
    "]": "CLOSE_LIST",
    "{": "OPEN_OBJECT",
    "}": "CLOSE_OBJECT",
}
KEYWORDS = frozenset(word for word in _KINDS if word.isalpha())

_SLIPS = {
    "=": "to compare, write `==`",
    "===": "to compare, write `==`",
    "!==": "write `!=`",
    "<>": "write `!=`",
    "&&": "write `and`",
    "&": "write `and`, or `+` to join texts",
    "||": "write `or`, or `??` for a default",
    "|": "write `or`; a function is called as `upper(x)`",
    "!": "write `not`",
    "?.": "write `.`, since a missing key is null at any depth",
    "=>": "`x => …` needs a name before the arrow",
    "@": 'an attribute is read as `["@name"]`',
    **dict.fromkeys("“”„‘’«»`", 'text goes in straight quotes, as in "text"'),
    **dict.fromkeys("\"'", "this text is not closed on its line"),
}


class Word(NamedTuple):
    type: str
    text: str
    start: int
    end: int


def words(text: str) -> Iterator[Word]:
    position = 0
    previous = ""
    while match := _WORD.match(text, position):
        kind = match.lastgroup or ""
        start, position = match.span(kind)
        word = match[kind]
        if kind == "sign":
            kind = _KINDS[word]
        elif kind == "NAME":
            # After a dot, and as an object's key, a keyword is an ordinary name.
            is_key = previous == "DOT" or (previous in ("OPEN_OBJECT", "COMMA") and _COLON.match(text, position))
            kind = kind if is_key else _KINDS.get(word, kind)
        elif kind == "other":
            shown = f"`{word}`" if word.isprintable() else f"the invisible character U+{ord(word):04X}"
            raise Malformed(start, f"found {shown}; {_SLIPS.get(word, 'it has no meaning in an expression')}", position)
        yield Word(kind, word, start, position)
        previous = kind


def string_value(word: Word) -> str:
    """An unknown escape keeps its backslash, so that `"\\d+"` is the pattern that it looks like."""
    value = _ESCAPE.sub(_unescaped, word.text[1:-1])
    if _SURROGATE.search(value):
        raise Malformed(word.start, "this text holds half of a surrogate pair, which is not a character", word.end)
    return value


def _unescaped(match: re.Match[str]) -> str:
    high, low, code, letter = match.groups()
    if high:
        return bytes.fromhex(high + low).decode("utf-16-be")
    return chr(int(code, 16)) if code else _ESCAPED.get(letter, match[0])
