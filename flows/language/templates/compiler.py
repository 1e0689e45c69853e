"""Compiles a template for the place where it lands. It never raises, whatever the text."""

import re
from collections.abc import Callable
from functools import lru_cache

from flows.language.expressions.builder import Builder
from flows.language.expressions.compiled import Compiled, Context, Landing
from flows.language.expressions.compiler import whole_result
from flows.language.expressions.errors import Malformed, Unfit, excerpt
from flows.language.expressions.kinds import LIST, NULL, TEXT
from flows.language.expressions.limits import MAX_TEXT, check_text_size, visit
from flows.language.expressions.values import items
from flows.language.templates.json import JsonLanding
from flows.language.templates.landing import FileLanding, Finish, HeaderLanding, HtmlLanding, TextLanding
from flows.language.templates.skeleton import Skeleton
from flows.language.templates.syntax import For, If, Output, Part, Text, parse_template
from flows.language.templates.url import PathLanding, UrlLanding
from flows.language.templates.xml import XmlLanding
from flows.language.token import Token

Render = Callable[[Token], str]

_LANDINGS: dict[Landing, type[TextLanding]] = {
    "value": TextLanding,
    "text": TextLanding,
    "json": JsonLanding,
    "xml": XmlLanding,
    "html": HtmlLanding,
    "url": UrlLanding,
    "path": PathLanding,
    "header": HeaderLanding,
    "file": FileLanding,
}
_FIRST_LITERAL = re.compile(r"\s*+(?:\{%.*?%\}\s*+)*+(<|\[|\{(?!\{(?!%))|)", re.DOTALL)


def guess_landing(text: str) -> Landing:
    """What a bare `ntd` makes, by its first literal character. `{% %}` tags before it are passed over."""
    first = _FIRST_LITERAL.match(text)
    return "text" if not first or not first[1] else "xml" if first[1] == "<" else "json"


@lru_cache(maxsize=4096)
def compile_template(text: str, context: Context, landing: Landing) -> Compiled:
    builder = Builder(text, context)
    try:
        parts = parse_template(text)
    except Malformed as malformed:
        builder.mistakes.append(malformed.mistake)
        return builder.finish(lambda token: None, TEXT)
    if landing in ("value", "html") and len(parts) == 1 and isinstance(parts[0], Output):
        node = builder.read(*parts[0].expression)
        term = builder.term(node)
        return builder.finish(whole_result(term, builder.source(node), held=True), term.kinds)
    return builder.finish(_Template(builder, _LANDINGS[landing](), parts).render, TEXT)


class _Template:
    def __init__(self, builder: Builder, landing: TextLanding, parts: list[Part]) -> None:
        self.builder = builder
        self.landing = landing
        self.spots: dict[int, str] | None = None
        try:
            self.spots = Skeleton(landing, parts, len(builder.text.rstrip())).spots
        except Malformed as malformed:
            builder.mistakes.append(malformed.mistake)
        self.render = self._sequence(parts)
        has_blocks = any(isinstance(part, If | For) for part in parts)
        if isinstance(landing, XmlLanding) and not has_blocks and not builder.mistakes:
            builder.mistakes += landing.mistakes_in(parts)
        if finish := landing.finish(has_blocks):
            self.render = _finished(self.render, finish, excerpt(builder.text))

    def _sequence(self, parts: list[Part]) -> Render:
        pieces = [part.text if isinstance(part, Text) else self._part(part) for part in parts]
        match pieces:
            case []:
                return lambda token: ""
            case [str(text)]:
                return lambda token: text
            case [only] if callable(only):
                return only
            case [first, str(text)] if callable(first):
                return lambda token: first(token) + text
        literals = [piece if isinstance(piece, str) else "" for piece in pieces]
        gaps = [(place, piece) for place, piece in enumerate(pieces) if callable(piece)]

        def render(token: Token) -> str:
            texts = literals.copy()
            size = 0
            for place, fill in gaps:
                text = texts[place] = fill(token)
                size += len(text)
                if size > MAX_TEXT:
                    check_text_size(size)
            return "".join(texts)

        return render

    def _part(self, part: Output | If | For) -> Render:
        if isinstance(part, If):
            return self._if(part)
        if isinstance(part, For):
            return self._for(part)
        node = self.builder.read(*part.expression)
        if self.spots is not None:
            return self.landing.writer(self.builder, node, self.spots[part.start])
        # Where it lands is not known, but its own mistakes are still worth telling.
        return self.builder.term(node).evaluate

    def _if(self, block: If) -> Render:
        branches = [
            (condition and self.builder.guard(self.builder.read(*condition)), self._sequence(parts))
            for condition, parts in block.branches
        ]

        def render(token: Token) -> str:
            for guard, body in branches:
                if guard is None or guard(token):
                    return body(token)
            return ""

        return render

    def _for(self, block: For) -> Render:
        builder = self.builder
        node = builder.read(*block.over)
        term = builder.term(node)
        builder.require(node, term, LIST | NULL)
        over, source = builder.converted(node, term.evaluate, items, list), builder.source(node)
        with builder.binding([block.name, "loop"]) as slot:
            body = self._sequence(block.body)

        def render(token: Token) -> str:
            values, arguments = over(token), token.arguments
            last, size = len(values) - 1, 0
            texts = []
            try:
                visit(token, len(values))
                for index, arguments[slot] in enumerate(values):
                    arguments[slot + 1] = {"index": index, "first": index == 0, "last": index == last}
                    texts.append(text := body(token))
                    size += len(text)
                    check_text_size(size)
            except Unfit as unfit:
                raise unfit.at(source) from None
            return "".join(texts)

        return render


def _finished(render: Render, finish: Finish, source: str) -> Render:
    def render_and_check(token: Token) -> str:
        text = render(token)
        try:
            return finish(text)
        except Unfit as unfit:
            raise unfit.at(source) from None

    return render_and_check
