"""The one entry point of the visual editor, for the admin and the language server alike."""

from bisect import bisect_right
from typing import Any

import msgspec

from flows.editor.edits import Edit, splices_for
from flows.editor.forms import frontmatter_form, step_form
from flows.editor.graph import graph_of
from flows.editor.palette import palette_of
from flows.editor.sequences import by_id
from flows.editor.splices import EditorText, Json, Refusal, Splice, spliced
from flows.language.compiler import Compilation, compile_flow
from flows.language.findings import Finding, Span
from flows.language.workspace import Workspace


class Request(msgspec.Struct):
    edit: Edit | None = None
    palette: bool = False


def answer(text: str, workspace: Workspace, request: Any) -> Json:
    """`edits` are LSP text edits against `text`. All else describes the text as it is after them."""
    compilation, editor_text = compile_flow(text, workspace), EditorText(text)
    reply: Json = {"edits": [], "refusal": None}
    try:
        asked = msgspec.convert(request, Request)
        if asked.palette:
            reply["palette"] = palette_of(workspace.catalog)
        if asked.edit and (splices := sorted(splices_for(compilation, asked.edit))):
            before, compilation = compilation.document.source, _edited(compilation, splices, workspace)
            reply["edits"] = [editor_text.edit(before.span(splice), splice.text) for splice in splices]
            editor_text = EditorText("\ufeff" * editor_text.has_bom + compilation.text)
    except (Refusal, msgspec.ValidationError, UnicodeError) as error:
        reply["refusal"] = str(error)
    return reply | {
        "findings": [describe_finding(finding, editor_text) for finding in compilation.findings],
        "graph": _graph_with_forms(compilation),
    }


def describe_finding(finding: Finding, text: EditorText) -> Json:
    end = (finding.end_line, finding.end_column) if finding.end_line else (finding.line, finding.column)
    span = Span(finding.line, finding.column, *end)
    return {"range": text.range(span), "message": finding.message, "severity": finding.severity}


def _edited(compilation: Compilation, splices: list[Splice], workspace: Workspace) -> Compilation:
    edited = compile_flow(spliced(compilation.text, splices), workspace)
    if edited.sequences is None:
        raise Refusal(edited.findings[0].message)
    return edited


def _graph_with_forms(compilation: Compilation) -> Json:
    """A form's `findings` are indexes into those of the answer."""
    document, sequences = compilation.document, graph_of(compilation)
    frontmatter: Json = frontmatter_form(document) | {"findings": []}
    forms = {1: frontmatter}
    for id, drafts in by_id(compilation.sequences).items():
        for draft, node in zip(drafts, sequences[id]["nodes"], strict=True):
            node["form"] = forms[draft.step.line] = step_form(document, draft) | {"findings": []}
    headings = sorted({*forms, *(document.source.line_of(section.start) for section in document.sections)})
    for index, finding in enumerate(compilation.findings):
        if form := forms.get(headings[bisect_right(headings, finding.line) - 1]):
            form["findings"].append(index)
    return {"frontmatter": frontmatter, "sequences": sequences}
