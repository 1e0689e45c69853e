"""Renames a step, with the jumps, the tests and the comparisons of `error.step` that name it."""

import re
from collections.abc import Iterator

from flows.editor.lsp.analysis import Analysis
from flows.editor.lsp.navigation import covers, jumps, reference_at, steps_named_by
from flows.editor.splices import Refusal, Splice, spliced
from flows.language.compiler import compile_flow
from flows.language.drafts import Draft
from flows.language.links import links_of
from flows.language.nodes import Node
from flows.language.sections import Section
from flows.language.source import Extent, Located, Source
from flows.language.step_reader import check_name

_COMPARED = re.compile(r"""\s*(?:[!=]=\s*(?:"[^"]*"|'[^']*')|in\s*\[[^]]*\])""")
_COMPARED_FIRST = re.compile(r"""(?:"[^"]*"|'[^']*')\s*[!=]=\s*$""")


def step_at(analysis: Analysis, offset: int) -> tuple[Draft, Located]:
    """The step whose name is here, and the name. Raises Refusal."""
    reference = reference_at(analysis, offset)
    for draft in analysis.sequences.drafts():
        name = draft.section.name
        if covers(name, offset):
            return draft, name
        if reference and any(target is name for target in reference.targets):
            return draft, reference.where
    raise Refusal("only a step can be renamed; put the cursor on its name")


def rename(analysis: Analysis, offset: int, new: str) -> list[Splice]:
    """Raises Refusal."""
    draft, new = step_at(analysis, offset)[0], new.strip()
    old, sequence = draft.step.name, analysis.sequence_of(draft.section)
    check_name(Section(draft.section.kind, Node.raw(new, 0), 0), source := Source(new))
    if source.findings:
        raise Refusal(source.findings[0].message)
    if any(each.step.name == new for each in sequence if each is not draft):
        raise Refusal(f"there is already a step `{new}`")

    # Tests and `error.step` know a step by its name alone, whichever sequence it is in.
    tests = (node for test in analysis.document.of_kind("test") for node in steps_named_by(test) if draft.calls_out)
    by_name = [*(_inside(analysis, node) for node in tests if node.text == old), *_compared(analysis, old)]
    if by_name and (shared := {old, new} & _other_names(analysis, draft)):
        line = analysis.source.line_of(by_name[0].start)
        raise Refusal(f"another step is called `{min(shared)}` too, so line {line} could mean either")
    places = [draft.section.name, *(node for each in sequence for node in jumps(each) if node.text == old)]
    splices = sorted({Splice(*where, new) for where in [*(_inside(analysis, node) for node in places), *by_name]})

    after = compile_flow(spliced(analysis.source.text, splices), analysis.workspace)
    known = {finding.line for finding in analysis.compilation.findings}
    if broken := [finding for finding in after.findings if finding.line not in known]:
        raise Refusal(f"that would break line {broken[0].line}: {broken[0].message}")
    return splices


def _other_names(analysis: Analysis, draft: Draft) -> set[str]:
    drafts = analysis.sequences.drafts()
    elsewhere = (link.outline.calling_steps for link in links_of(drafts) if link.outline)
    return {each.step.name for each in drafts if each is not draft}.union(*elsewhere)


def _inside(analysis: Analysis, node: Node) -> Extent:
    """Without its quotes."""
    return node.locate(analysis.source.text, 0, len(node.text))


def _compared(analysis: Analysis, name: str) -> Iterator[Extent]:
    """Where `error.step` is compared with this name, by `==`, `!=` or `in […]`."""
    literal = re.compile(rf"""(["'])({re.escape(name)})\1""")
    for _, node, compiled in (use for draft in analysis.sequences.drafts() for use in draft.uses):
        for path in (path for path in compiled.paths if (path.root, path.steps) == ("error", ("step",))):
            other = _COMPARED.match(node.text, path.end) or _COMPARED_FIRST.search(node.text, 0, path.start)
            for found in literal.finditer(node.text, *other.span()) if other else ():
                yield node.locate(analysis.source.text, *found.span(2))
