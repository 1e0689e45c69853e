"""Cuts a template into its literal text, its `{{ }}` and its blocks. Offsets count from the start of the template."""

import re
from dataclasses import dataclass, field

from flows.language.expressions.errors import Malformed, excerpt, suggestion
from flows.language.expressions.lexer import KEYWORDS, NAME, STRING
from flows.language.expressions.limits import MAX_BLOCK_DEPTH

Span = tuple[int, int]


@dataclass(slots=True)
class Text:
    start: int
    text: str


@dataclass(slots=True)
class Output:
    start: int
    expression: Span


@dataclass(slots=True)
class If:
    """The `else` branch has no condition."""

    start: int
    branches: "list[tuple[Span | None, list[Part]]]"


@dataclass(slots=True)
class For:
    start: int
    name: str
    over: Span
    body: "list[Part]" = field(default_factory=list)


Part = Text | Output | If | For

# In `{{% if` the first brace is the template's own text.
OPENING = re.compile(r"\{\{(?!%)|\{%")
_INSIDE = re.compile(rf"{STRING}|%\}}|[{{}}\"']")
_TAG = re.compile(r"\s*(\w*)\s*")
_FOR = re.compile(rf"({NAME})\s+in\b")
_REST_OF_LINE = re.compile(r"[ \t]*(\r?\n|\Z)")
_TAGS = ("if", "elif", "else", "for", "end")
_OTHER_TAGS = {"endif": "end", "endfor": "end", "elseif": "elif", "elsif": "elif"}


def parse_template(text: str) -> list[Part]:
    """Raises Malformed."""
    reader = _Reader(text)
    position = 0
    while opening := OPENING.search(text, position):
        start = opening.start()
        closing = _closing(text, start)
        before, after = text[position:start], closing + 2
        if opening[0] == "{%":
            # A tag that is alone on its line takes the line with it.
            bare = before.rstrip(" \t")
            line_start = position + len(bare)
            if (line_start == 0 or text[line_start - 1] == "\n") and (rest := _REST_OF_LINE.match(text, after)):
                before, after = bare, rest.end()
        if before:
            reader.parts.append(Text(position, before))
        if opening[0] == "{%":
            reader.tag(start, closing)
        else:
            reader.parts.append(Output(start, (start + 2, closing)))
        position = after
    if position < len(text):
        reader.parts.append(Text(position, text[position:]))
    return reader.finish()


def _closing(text: str, start: int) -> int:
    """Where the `}}` or `%}` is that closes the opening at `start`. Braces and quotes between them are passed over."""
    opener = text[start : start + 2]
    closer = "}}" if opener == "{{" else "%}"
    depth = 0
    for match in _INSIDE.finditer(text, start + 2):
        if depth == 0 and text.startswith(closer, match.start()):
            return match.start()
        if match[0] in "\"'":
            # A stray quote: the expression's own error says more than "not closed" would.
            if (closing := text.find(closer, match.end())) >= 0:
                return closing
            break
        depth += (match[0] == "{") - (match[0] in ("}", "%}"))
        if depth < 0:
            break
    raise Malformed(start, f"this `{opener}` is not closed; expected `{closer}`", start + 2)


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.parts: list[Part] = []
        # Each open block, with its tag and the list that it stands in.
        self.open: list[tuple[If | For, Span, list[Part]]] = []

    def tag(self, start: int, closing: int) -> None:
        head = _TAG.match(self.text, start + 2, closing)
        word, rest = (head[1], head.end()) if head else ("", closing)
        span = (start, closing + 2)
        if word not in _TAGS:
            hint = suggestion(_OTHER_TAGS.get(word, word), _TAGS)
            raise self._malformed(span, f"is not a tag; expected if, elif, else, for or end{hint}")
        if word in ("else", "end") and rest < closing:
            hint = "; another condition is `{% elif … %}`" if word == "else" else ""
            raise self._malformed(span, f"has more than `{word}` in it{hint}")
        if word == "if":
            branch: list[Part] = []
            self._enter(If(start, [((rest, closing), branch)]), span, branch)
        elif word == "for":
            loop = _FOR.match(self.text, rest, closing)
            if not loop or loop[1] in KEYWORDS or loop[1] == "loop":
                raise self._malformed(span, "should read `{% for name in list %}`")
            block = For(start, loop[1], (loop.end(), closing))
            self._enter(block, span, block.body)
        elif not self.open:
            raise self._malformed(span, "stands where no block is open")
        elif word == "end":
            self.parts = self.open.pop()[2]
        else:
            self._branch(span, (rest, closing) if word == "elif" else None)

    def _enter(self, block: If | For, span: Span, inside: list[Part]) -> None:
        if len(self.open) == MAX_BLOCK_DEPTH:
            raise self._malformed(span, f"is nested more than {MAX_BLOCK_DEPTH} blocks deep")
        self.parts.append(block)
        self.open.append((block, span, self.parts))
        self.parts = inside

    def _branch(self, span: Span, condition: Span | None) -> None:
        block, opened, _ = self.open[-1]
        if isinstance(block, For):
            raise self._malformed(span, f"belongs to an `if`, but `{excerpt(self.text, *opened)}` is still open")
        if block.branches[-1][0] is None:
            raise self._malformed(span, "comes after `{% else %}`; expected `{% end %}`")
        self.parts = []
        block.branches.append((condition, self.parts))

    def finish(self) -> list[Part]:
        if self.open:
            raise self._malformed(self.open[-1][1], "is still open at the end; expected `{% end %}`")
        return self.parts

    def _malformed(self, span: Span, problem: str) -> Malformed:
        return Malformed(span[0], f"`{excerpt(self.text, *span)}` {problem}", span[1])
