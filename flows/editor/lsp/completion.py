"""Completion and hover."""

import re

from lsprotocol import types

from flows.editor.lsp.analysis import Analysis
from flows.editor.lsp.navigation import reference_at
from flows.editor.lsp.place import Place, place_at
from flows.editor.lsp.vocabulary import vocabulary
from flows.language.source import Extent

_REST_OF_NAME = re.compile(r"\w*")
_REST_OF_VALUE = re.compile(r"[\w.-]*")


def complete(analysis: Analysis, offset: int) -> list[types.CompletionItem]:
    place = _place(analysis, offset)
    typed, words = vocabulary(analysis, place)
    replaced = analysis.range(Extent(offset - len(typed), offset))
    given = _keys_beside(place) if place.kind == "key" else set()
    has_colon = place.kind == "key" and analysis.source.text.startswith(":", offset)
    return [
        types.CompletionItem(
            label=word.name,
            kind=word.icon,
            documentation=_markdown(word.doc) if word.doc else None,
            filter_text=f".{word.name}" if typed.startswith(".") else None,
            sort_text=f"{number:05}",
            text_edit=types.TextEdit(replaced, word.name if has_colon else word.insert or word.name),
        )
        for number, word in enumerate(words)
        if word.name not in given
    ]


def hover(analysis: Analysis, offset: int) -> types.Hover | None:
    rest = (_REST_OF_NAME if _place(analysis, offset).kind == "expression" else _REST_OF_VALUE).match(
        analysis.source.text, offset
    )
    end = rest.end() if rest else offset
    typed, words = vocabulary(analysis, _place(analysis, end))
    name = typed.removeprefix(".")
    if doc := next((word.doc for word in words if word.name == name), ""):
        return types.Hover(_markdown(doc), analysis.range(Extent(end - len(name), end)))
    if (reference := reference_at(analysis, offset)) and reference.doc:
        return types.Hover(_markdown(reference.doc), analysis.range(reference.where))
    return None


def _place(analysis: Analysis, offset: int) -> Place:
    return place_at(analysis.source.text, analysis.section_at(offset), offset)


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


def _keys_beside(place: Place) -> set[str]:
    fence = place.section.fence
    entries = fence.entries if fence and place.block else place.section.entries
    for name in place.path:
        entries = entries[name].value.entries if name in entries else {}
    return {name for name, (key, _) in entries.items() if not key.start <= place.offset <= key.end}
