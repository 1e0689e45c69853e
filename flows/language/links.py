"""Finds the subflow or flow that a step names, and refuses calls that go round or too deep."""

from collections.abc import Callable, Collection, Iterator
from graphlib import CycleError, TopologicalSorter

from flows.language.drafts import INCLUDE, Draft, Link, LinkKind, Outline, Sequences
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.source import Source
from flows.language.steps import Callee

MAX_DEPTH = 16


class Linker:
    """`outline_of` gives None for a flow that does not exist."""

    def __init__(
        self, source: Source, flow: str, subflows: Collection[str], outline_of: Callable[[str], Outline | None]
    ) -> None:
        self.source = source
        self.flow = flow
        self.subflows = subflows
        self.outline_of = outline_of

    def resolve(self, kind: LinkKind, node: Node) -> Link:
        name = node.text
        if name in self.subflows and kind is not INCLUDE:
            return Link(kind, node, Callee(name, is_subflow=True))
        outline = self.outline_of(name)
        if problem := self._problem(kind, name, outline):
            self.source.error(node, problem)
        return Link(kind, node, Callee(name, is_subflow=False), outline)

    def _problem(self, kind: LinkKind, name: str, outline: Outline | None) -> str:
        if outline is None and kind is INCLUDE:
            hint = (
                "; run a subflow with `call_flow`" if name in self.subflows else "; publish it first, or with this flow"
            )
            return f"there is no library `{excerpt(name)}`{hint}"
        if outline is None:
            return f"there is no subflow or flow `{excerpt(name)}`{suggestion(name, self.subflows)}"
        if outline.cycle:
            return f"flows may not call one another in a cycle: {' -> '.join((self.flow, *outline.cycle))}"
        if kind is INCLUDE and not outline.library:
            return f"the flow `{name}` is not a library; give it `library: true`, or run it with `call_flow`"
        if kind is INCLUDE and outline.program is None:
            return f"the library `{name}` has errors; the first is {outline.first_error}"
        if kind is INCLUDE and outline.program and (outline.program.schema or outline.program.response_schema):
            return (
                f"`include` would skip the schema in the frontmatter of `{name}`; use `call_flow`, or put it on a step"
            )
        return ""


def links_of(drafts: list[Draft]) -> Iterator[Link]:
    return (link for draft in drafts for link in draft.links)


def callees_first(sequences: Sequences, source: Source) -> list[str] | None:
    """The subflows, each after those that it uses; or None, if they form a cycle."""
    uses = {
        name: {link.callee.name: link for link in links_of(drafts) if link.callee.is_subflow}
        for name, drafts in sequences.subflows.items()
    }
    try:
        return list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        where = uses[cycle[-2]][cycle[-1]].node
        source.error(where, f"subflows may not call one another in a cycle: {' -> '.join(cycle)}")
        return None


def check_depth(sequences: Sequences, order: list[str], source: Source) -> int:
    """How deep the flow's calls nest."""
    depths: dict[str, int] = {}

    def depth_of(drafts: list[Draft]) -> int:
        deepest = 0
        for link in links_of(drafts):
            inner = depths.get(link.callee.name, 0) if link.outline is None else link.outline.depth
            if not link.kind.detached:
                deepest = max(deepest, inner + 1)
                if inner == MAX_DEPTH:
                    source.error(link.node, f"flows and subflows may call one another {MAX_DEPTH} deep, and no more")
        return deepest

    for name in order:
        depths[name] = depth_of(sequences.subflows[name])
    depth_of(sequences.fault)
    return min(depth_of(sequences.main), MAX_DEPTH)
