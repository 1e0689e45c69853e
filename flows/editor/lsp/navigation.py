"""The names in a flow that point at something, and the outline."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from flows.editor.lsp.analysis import Analysis
from flows.language.drafts import INCLUDE, Draft, Name
from flows.language.nodes import Node
from flows.language.readers.base import either
from flows.language.readers.statements import statements
from flows.language.sections import Section
from flows.language.source import Located

_TOP = types.Range(types.Position(0, 0), types.Position(0, 0))
_SYMBOLS = {
    "step": types.SymbolKind.Method,
    "fault": types.SymbolKind.Event,
    "subflow": types.SymbolKind.Class,
    "test": types.SymbolKind.Boolean,
}


class Reference(NamedTuple):
    """A target is a place in this file, or another file."""

    where: Located
    targets: list[Node | Path]
    doc: str = ""


def definitions(analysis: Analysis, uri: str, offset: int) -> list[types.Location]:
    reference = reference_at(analysis, offset)
    return [
        types.Location(target.as_uri(), _TOP)
        if isinstance(target, Path)
        else types.Location(uri, analysis.range(target))
        for target in (reference.targets if reference else ())
    ]


def reference_at(analysis: Analysis, offset: int) -> Reference | None:
    """Of `assigns.a[assigns.b]`, the innermost."""
    found = (each for each in _references(analysis, analysis.section_at(offset)) if covers(each.where, offset))
    return min(found, key=lambda each: each.where.end - each.where.start, default=None)


def covers(where: Located, offset: int) -> bool:
    return where.start <= offset <= where.end


def jumps(draft: Draft) -> list[Node]:
    entry = draft.section.entries.get("next")
    return [*draft.targets, *([entry.value] if entry else [])]


def steps_named_by(test: Section) -> list[Node]:
    maps = (test.entries[key].value for key in ("answers", "expect_sent") if key in test.entries)
    return [entry.key for each in maps for entry in each.entries.values()]


def _references(analysis: Analysis, section: Section) -> Iterator[Reference]:
    for node in steps_named_by(section):
        yield _to_steps(node, [draft for draft in analysis.sequences.drafts() if draft.calls_out])
    if section.kind == "test" and "subflow" in section.entries:
        yield _to_subflow(analysis, section.entries["subflow"].value)
    draft = analysis.draft_of(section)
    if draft is None:
        return
    sequence = analysis.sequence_of(section)
    for node in jumps(draft):
        yield _to_steps(node, sequence)
    for link in draft.links:
        if link.callee.is_subflow:
            yield _to_subflow(analysis, link.node)
        elif path := analysis.flows.get(link.callee.name):
            yield Reference(link.node, [path])
    # The steps below this one cannot have run. Those of other sequences may have.
    below = {id(each) for each in sequence if each.section.start > section.start}
    earlier = [each for each in analysis.sequences.drafts() if id(each) not in below]
    if "restore" in section.entries:
        node = section.entries["restore"].value
        takers = (each.section for each in earlier if each.step.snapshot == node.text)
        yield Reference(node, [each.entries["snapshot"].value for each in takers])
    for use in draft.uses:
        for each in use.compiled.paths:
            where, name = use.node.locate(analysis.source.text, each.start, each.end), str([*each.steps, ""][0])
            if each.root == "ctx" and name in analysis.config:
                yield Reference(where, [analysis.config[name]])
            elif each.root == "assigns":
                writes = [(step, node) for step in earlier for node in _writes(step, name)]
                writers = list(dict.fromkeys(step.step.name for step, _ in writes))
                doc = f"Written by {either(writers, 'and')}." if writers else ""
                yield Reference(where, [node for _, node in writes], doc)


def _to_steps(node: Node, drafts: list[Draft]) -> Reference:
    return Reference(node, [draft.section.name for draft in drafts if draft.step.name == node.text])


def _to_subflow(analysis: Analysis, node: Node) -> Reference:
    return Reference(node, [each.name for each in analysis.document.of_kind("subflow") if each.name.text == node.text])


def _writes(draft: Draft, name: str) -> Iterator[Node]:
    """Where a step sets an assign: by `into`, in its block, through a library, or for a subflow that it calls."""
    section, assign = draft.section, Name("assign", name)
    if draft.step.into == name:
        yield section.entries["into"].value
    elif name in draft.writes and section.fence:
        yield from (line for line in statements(section.fence.body) if line.end == draft.writes[name])
    for link in draft.links:
        if assign in link.gives and link.callee.is_subflow:
            yield section.entries["with"].value.entries[name].key
        elif link.outline and assign in link.outline.provides and (link.kind is INCLUDE or link.shares_assigns):
            yield link.node


def outline(analysis: Analysis) -> list[types.DocumentSymbol]:
    def symbol(section: Section) -> types.DocumentSymbol:
        work: list[str] = [key for key in ("endpoint", "action", "file", "kv_get", "kv_put") if key in section.entries]
        work += [section.fence.tag.text] if section.fence else []
        return types.DocumentSymbol(
            name=section.name.text or f"({section.kind})",
            kind=_SYMBOLS[section.kind],
            range=analysis.range(section),
            selection_range=analysis.range(section.name),
            detail=", ".join(work if section.kind == "step" else [section.kind, *work]),
            children=[symbol(step) for step in section.steps],
        )

    return [symbol(section) for section in analysis.document.sections]
