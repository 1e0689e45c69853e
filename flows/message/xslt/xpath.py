"""Enough reading of XPath to say which functions, variables and later syntax an expression uses."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from flows.message.xslt.vocabulary import LATER_OPERATORS

_NAME = r"[^\W\d][\w.\-·]*"
_TOKEN = re.compile(
    rf"""(?P<string>"[^"]*"|'[^']*')
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<name>\$?(?:Q\{{[^{{}}]*\}}|{_NAME}:(?!:))?{_NAME}(?::\*)?)
    |(?P<symbol>\(:|::|!=|\|\||=>|<<|>>|\*:|\S)""",
    re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"\(:|:\)")
_LATER_SYMBOLS = frozenset({"(:", "||", "=>", "<<", ">>", "*:", "!", "?", "#", "{"})
_OPERAND_ENDS = frozenset({")", "]", "}", "."})


class Token(NamedTuple):
    kind: str
    text: str
    end: int


class Use(NamedTuple):
    kind: Literal["function", "variable", "element", "syntax"]
    name: str
    arguments: str = ""  # how a call goes on after its name, in at most three tokens
    arity: int = 0


def tokens_of(text: str, position: int = 0) -> Iterator[Token]:
    while match := _TOKEN.search(text, position):
        position = _comment_end(text, match.start()) if match[0] == "(:" else match.end()
        yield Token(match.lastgroup or "", match[0], position)


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "(:" else -1
        if depth == 0:
            return edge.end()
    return len(text)


def expressions_in(template: str) -> Iterator[str]:
    return (template[start:end] for start, end in spans_in(template))


def spans_in(template: str) -> Iterator[tuple[int, int]]:
    """Where the expressions between braces lie in a value template."""
    position = 0
    while (start := template.find("{", position)) >= 0:
        if template.startswith("{{", start):
            position = start + 2
            continue
        depth, position = 0, len(template) + 1
        for token in tokens_of(template, start):
            depth += (token.text == "{") - (token.text == "}")
            if depth == 0:
                position = token.end
                break
        yield start + 1, position - 1


def _arities(tokens: list[Token]) -> dict[int, int]:
    """How many items stand between each bracket and its partner, by the index of the opening one."""
    arities: dict[int, int] = {}
    unclosed: list[int] = []
    for index, token in enumerate(tokens):
        if token.text in (")", "]"):
            del unclosed[-1:]
            continue
        if unclosed:
            arities[unclosed[-1]] = arities.get(unclosed[-1], 1) + (token.text == ",")
        if token.text in ("(", "["):
            unclosed.append(index)
    return arities


def uses_in(expression: str) -> Iterator[Use]:
    everything = list(tokens_of(expression))
    yield from (Use("syntax", f"`{token.text}`") for token in everything if token.text in _LATER_SYMBOLS)
    tokens = [token for token in everything if token.text != "(:"]
    arities = _arities(tokens)
    after_operand = False
    for index, (kind, text, _) in enumerate(tokens):
        following = [token.text for token in tokens[index + 1 : index + 4]] or [""]
        if kind != "name":
            # A star after an operand multiplies; anywhere else it is a name test.
            after_operand = kind != "symbol" or text in _OPERAND_ENDS or (text == "*" and not after_operand)
            continue
        is_operator = after_operand and not text.startswith("$")
        after_operand = not is_operator
        if text.startswith("$"):
            yield Use("variable", text[1:])
        elif is_operator and text in ("and", "or", "div", "mod"):
            continue
        elif is_operator and text in LATER_OPERATORS:
            yield Use("syntax", f"the operator `{text}`")
        elif text == "if" and following[0] == "(":
            yield Use("syntax", "`if … then … else`")
        elif text in ("for", "let", "some", "every") and following[0].startswith("$"):
            yield Use("syntax", f"`{text} {following[0]}`")
        elif following[0] in ("(", "#"):
            yield Use("function", text, "".join(following), arities.get(index + 1, 0))
        elif not is_operator:
            yield Use("element", text)
