"""The grammar: text in, tree out."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from lark import Lark, UnexpectedToken
from lark.lexer import Lexer

from flows.language.expressions import tree
from flows.language.expressions.errors import Malformed, excerpt
from flows.language.expressions.lexer import NAME, Word, string_value, words
from flows.language.expressions.limits import MAX_DEPTH, MAX_SOURCE
from flows.language.expressions.tree import Node
from flows.message import json
from flows.message.errors import MessageError
from flows.message.values import MAX_DIGITS

GRAMMAR = """
?expression: either
    | either QUESTION expression COLON expression -> choice
    | PARAMETERS expression -> function
?either: both | either OR both -> chain
?both: negation | both AND negation -> chain
?negation: comparison | NOT negation -> unary
?comparison: fallback | fallback COMPARE fallback -> compare
?fallback: sum | fallback DEFAULT sum -> chain
?sum: product | sum PLUS product -> chain | sum MINUS product -> chain
?product: signed | product STAR signed -> chain | product DIVIDE signed -> chain
?signed: value | MINUS signed -> unary
?value: NAME -> name
    | NUMBER -> number
    | STRING -> string
    | CONSTANT -> constant
    | OPEN expression CLOSE -> group
    | OPEN_LIST items CLOSE_LIST -> list_of
    | OPEN_OBJECT fields CLOSE_OBJECT -> object_of
    | value DOT NAME -> key
    | value OPEN_LIST expression CLOSE_LIST -> index
    | value OPEN_LIST STAR CLOSE_LIST -> index
    | value OPEN items CLOSE -> call
?items: leading_items | leading_items expression -> add
leading_items: -> begin
    | leading_items expression COMMA -> add
?fields: leading_fields | leading_fields field -> add
leading_fields: -> begin
    | leading_fields field COMMA -> add
field: NAME COLON expression
    | STRING COLON expression
    | OPEN_LIST expression CLOSE_LIST COLON expression -> computed_field
%declare NAME NUMBER STRING CONSTANT PARAMETERS QUESTION COLON OR AND NOT COMPARE DEFAULT PLUS MINUS STAR DIVIDE
%declare DOT COMMA OPEN CLOSE OPEN_LIST CLOSE_LIST OPEN_OBJECT CLOSE_OBJECT
"""

_LEVELS = {"or": 1, "and": 2, "??": 3, "+": 4, "-": 4, "*": 5, "/": 5, "%": 5}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONSTANTS = {"true": True, "false": False, "null": None}


def _above(children: Iterable[Node]) -> int:
    """The depth of a node with these children."""
    depth = 1
    for child in children:
        if child.depth >= MAX_DEPTH:
            raise Malformed(child.start, f"this expression is nested more than {MAX_DEPTH} deep")
        depth = max(depth, child.depth + 1)
    return depth


class _TreeMaker:
    """Lark calls the method that is named after each rule or alias, as it reduces."""

    def name(self, parts: list[Word]) -> Node:
        return tree.Name(parts[0].start, parts[0].end, 1, parts[0].text)

    def number(self, parts: list[Word]) -> Node:
        _, text, start, end = parts[0]
        if re.match("0[0-9]", text):
            raise Malformed(start, "a number cannot begin with 0; a code or a date goes in quotes", end)
        try:
            return tree.Constant(start, end, 1, json.decode(text))
        except MessageError:
            raise Malformed(start, f"this number is beyond the limit of {MAX_DIGITS:,} digits", end) from None

    def string(self, parts: list[Word]) -> Node:
        return tree.Constant(parts[0].start, parts[0].end, 1, string_value(parts[0]))

    def constant(self, parts: list[Word]) -> Node:
        return tree.Constant(parts[0].start, parts[0].end, 1, _CONSTANTS[parts[0].text])

    def group(self, parts: list[Any]) -> Node:
        opening, inner, closing = parts
        return tree.Unary(opening.start, closing.end, _above([inner]), "(", inner)

    def begin(self, parts: list[Any]) -> list[Any]:
        return []

    def add(self, parts: list[Any]) -> Any:
        parts[0].append(parts[1])
        return parts[0]

    def list_of(self, parts: list[Any]) -> Node:
        opening, items, closing = parts
        return tree.ListOf(opening.start, closing.end, _above(items), items)

    def field(self, parts: list[Any]) -> tuple[Node, Node]:
        key, _, value = parts
        return tree.Constant(key.start, key.end, 1, key.text if key.type == "NAME" else string_value(key)), value

    def computed_field(self, parts: list[Any]) -> tuple[Node, Node]:
        return parts[1], parts[4]

    def object_of(self, parts: list[Any]) -> Node:
        opening, fields, closing = parts
        return tree.ObjectOf(opening.start, closing.end, _above(node for pair in fields for node in pair), fields)

    def key(self, parts: list[Any]) -> Node:
        return self._step(parts[0], parts[2].text, parts[2].end)

    def index(self, parts: list[Any]) -> Node:
        base, _, inner, closing = parts
        if isinstance(inner, Word):
            return self._step(base, None, closing.end)
        fixed = isinstance(inner, tree.Constant) and type(inner.value) in (str, int)
        path = self._step(base, inner.value if fixed else inner, closing.end)
        path.depth = max(path.depth, _above([inner]))
        return path

    def _step(self, base: Node, step: str | int | Node | None, end: int) -> Node:
        if not isinstance(base, tree.Path):
            return tree.Path(base.start, end, _above([base]), base, [step])
        base.steps.append(step)
        base.end = end
        return base

    def call(self, parts: list[Any]) -> Node:
        callee, _, arguments, closing = parts
        return tree.Call(callee.start, closing.end, _above([callee, *arguments]), callee, arguments)

    def function(self, parts: list[Any]) -> Node:
        head, body = parts
        return tree.Lambda(head.start, body.end, _above([body]), re.findall(NAME, head.text), body)

    def unary(self, parts: list[Any]) -> Node:
        sign, operand = parts
        return tree.Unary(sign.start, operand.end, _above([operand]), sign.text, operand)

    def compare(self, parts: list[Any]) -> Node:
        left, sign, right = parts
        return tree.Chain(left.start, right.end, _above([left, right]), [left, right], [" ".join(sign.text.split())])

    def chain(self, parts: list[Any]) -> Node:
        left, sign, right = parts
        if not isinstance(left, tree.Chain) or _LEVELS.get(left.operators[0]) != _LEVELS[sign.text]:
            return self.compare(parts)
        left.operands.append(right)
        left.operators.append(sign.text)
        left.end = right.end
        left.depth = max(left.depth, _above([right]))
        return left

    def choice(self, parts: list[Any]) -> Node:
        return tree.Choice(parts[0].start, parts[4].end, _above(parts[::2]), *parts[::2])


class _Lexer(Lexer):
    """Lark builds a lexer of its own unless it is given one."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, text: str) -> Iterator[Word]:  # type: ignore[override]
        return words(text)


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="expression", parser="lalr", lexer=_Lexer, transformer=_TreeMaker())


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    """Raises Malformed. The tree is shared between callers, who must leave it as it is."""
    if len(text) > MAX_SOURCE:
        raise Malformed(0, f"this expression is longer than the limit of {MAX_SOURCE:,} characters")
    parser = _parser().parse_interactive()
    seen: list[Word] = []
    word = Word("$END", "", len(text.rstrip()), len(text.rstrip()))
    ending = word
    try:
        for word in words(text):
            parser.feed_token(word)  # type: ignore[arg-type]
            seen.append(word)
        word = ending
        node: Node = parser.feed_token(word)  # type: ignore[arg-type]
    except UnexpectedToken as error:
        raise Malformed(word.start, _explained(word, seen, error.expected), word.end) from None
    return node


def _explained(word: Word, seen: list[Word], expected: set[str]) -> str:
    found = f"`{excerpt(word.text)}`" if word.text else "the end"
    last = seen[-1] if seen else word
    # The parser's table merges states, so it is the open brackets that say what may come next.
    opened: list[str] = []
    for each in seen:
        if each.text in _CLOSERS or each.text == "?":
            opened.append(each.text)
        elif each.text in _CLOSERS.values() or (each.text == ":" and opened[-1] == "?"):
            opened.pop()
    inside = opened[-1] if opened else ""
    if word.text == "{" and last.text == "{":
        return "found `{{`, but this is an expression already; leave the double braces out"
    if last.type == "DOT":
        return f'found {found}, expected a name after the dot; any other key is read as `["key"]`, an item as `[0]`'
    if "NUMBER" in expected:
        return f"found {found}, expected a value" + (f" after `{excerpt(last.text)}`" if seen else "")
    if "STRING" in expected:
        return f"found {found}, expected a key or `}}`"
    if expected == {"COLON"}:
        hint = "; a key with a hyphen goes in quotes" if word.text == "-" else ""
        return f"found {found}, expected `:` after the key{hint}"
    if word.type == "COMPARE":
        return f"found {found} after another comparison; join comparisons with `and`"
    wanted = {"": "the end", "?": "`:`", "(": "`)`", "[": "`]`", "{": "`,` or `}`"}[inside]
    hint = "; a path begins with `$.`" if last.text == "$" and word.type == "NAME" else ""
    return f"found {found}, expected {wanted}, or an operator{hint}"
