"""From the text of a flow to a program and its findings. Nothing here raises, whatever the text."""

import re
from dataclasses import dataclass, replace
from functools import cache

from flows.language import checks, libraries
from flows.language.catalog.resolver import Resolver
from flows.language.catalog.steps import check_result_paths
from flows.language.catalog.triggers import read_trigger
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.document import parse_document
from flows.language.drafts import INCLUDE, Draft, Outline, Sequences
from flows.language.findings import Finding, Span
from flows.language.flow_tests import read_tests
from flows.language.frontmatter import Frontmatter, make_program, read_frontmatter
from flows.language.jumps import link_steps
from flows.language.links import MAX_DEPTH, Linker, callees_first, check_depth, links_of
from flows.language.masked_assigns import copies_of, with_sources
from flows.language.program import Program
from flows.language.provisions import Provisions, check_moments
from flows.language.readers.base import Reader
from flows.language.readers.blocks import is_loop_name
from flows.language.readers.plain import SLUG_PATTERN
from flows.language.sections import Document, Section
from flows.language.source import Extent
from flows.language.step_reader import check_name, read_step
from flows.language.workspace import Files, Workspace
from flows.message.masking.rules import MaskedNames

MAX_STEPS = 5000


@dataclass(frozen=True, slots=True)
class Compilation:
    """There is a `program` unless a finding is an error.

    `files` are those that the flow read, and its pins from the catalog. `includes` names every library in it, at any
    depth, and `calls` the other flows that it, or one of those, calls, forks or hands a timeout to.
    `sequences` is what was learnt of each step, errors or not; it is None only if the file is unreadable or too large.
    """

    program: Program | None
    findings: list[Finding]
    document: Document
    files: dict[str, bytes]
    includes: frozenset[str]
    calls: frozenset[str]
    sequences: Sequences | None

    @property
    def text(self) -> str:
        return self.document.source.text


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    tenant: str
    name_span: Span
    tenant_span: Span


def compile_flow(text: str | bytes, workspace: Workspace) -> Compilation:
    resolver = Resolver(cache(lambda: workspace.catalog))
    flow = _Flow(parse_document(text), workspace, _Others(resolver))
    outline = flow.compile()
    findings = sorted(set(flow.source.findings))
    files = flow.files.contents | resolver.pins()
    return Compilation(outline.program, findings, flow.document, files, outline.includes, outline.calls, flow.sequences)


def identify(text: str | bytes) -> Identity | None:
    """Whose flow this is, if the frontmatter says so properly."""
    document = parse_document(text, only_frontmatter=True)
    entries, reader = document.frontmatter.entries, Reader(document.source)
    nodes = [entries[key].value for key in ("flow", "tenant") if key in entries]
    names = [reader.read(node, FRONTMATTER_KEYS["flow"].type) for node in nodes]
    if len(names) < 2 or None in names:
        return None
    return Identity(names[0], names[1], document.source.span(nodes[0]), document.source.span(nodes[1]))


def _connections(drafts: list[Draft], frontmatter: Frontmatter) -> set[tuple[str, str]]:
    """Not those of the flows that it calls, which are published on their own."""
    users = [frontmatter.values.get("trigger"), *(draft.step.action for draft in drafts)]
    used = {(user.entry.manifest.name, user.connection) for user in users if user}
    used |= {("http", draft.step.endpoint.connection) for draft in drafts if draft.step.endpoint}
    used = used.union(*(library.connections for _, library in libraries.included(drafts)))
    return {(connector, name) for connector, name in used if name}


class _Others:
    """The flows that one compilation has looked into, and the chain of those that it is inside."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.outlines: dict[str, Outline | None] = {}
        self.chain: list[str] = []

    def outline(self, name: str, workspace: Workspace) -> Outline | None:
        if name in self.chain:
            return Outline(cycle=(name,))
        if len(self.chain) > 2 * MAX_DEPTH:
            return Outline(depth=MAX_DEPTH)
        if name not in self.outlines:
            found = workspace.find_flow(name) if re.fullmatch(SLUG_PATTERN, name) else None
            self.outlines[name] = None if found is None else self._compile(name, *found)
        return self.outlines[name]

    def _compile(self, name: str, text: str | bytes, workspace: Workspace) -> Outline:
        flow = _Flow(parse_document(text), workspace, self)
        # A flow that is called answers for its own connections. Those of a library count where it is included.
        outer, self.resolver.used = self.resolver.used, set()
        outline = flow.compile(name)
        outline.connections, self.resolver.used = frozenset(self.resolver.used), outer
        if outline.cycle:
            outline.cycle = (name, *outline.cycle)
        if outline.program is None:
            errors = (finding for finding in flow.source.findings if finding.severity == "error")
            outline.first_error = min(errors).render(f"{name}.flow.md")
        elif outline.library:
            outline.program = libraries.embedded(outline.program)
        return outline


class _Flow:
    def __init__(self, document: Document, workspace: Workspace, others: _Others) -> None:
        self.document = document
        self.source = document.source
        self.workspace = workspace
        self.others = others
        self.files = Files(workspace.read_file)
        self.reader = Reader(self.source, files=self.files)
        self.reader.resolver = others.resolver
        self.sequences: Sequences | None = None

    def compile(self, known_as: str = "") -> Outline:
        if self.source.failed and not self.source.text:
            return Outline()
        if self._refuse_size(len(self.document.steps())):
            return Outline()
        frontmatter = read_frontmatter(self.document, self.reader)
        if "trigger" in frontmatter.values:
            read_trigger(frontmatter, self.reader)
        name = known_as or frontmatter.values.get("flow", "")
        loop_names = self._loop_names()
        self.reader.context = replace(self.reader.context, locals=loop_names)
        self.others.chain.append(name)
        sequences = self.sequences = self._read_sequences(name)
        self.others.chain.pop()

        outline = self._outline(sequences, frontmatter)
        self._check(sequences, frontmatter, outline, loop_names)
        drafts = sequences.drafts()
        for draft, library in libraries.included(drafts):
            for config in library.config:
                frontmatter.config.setdefault(config, draft.links[0].node)
        sections = self.document.of_kind("test")
        config_names = {*frontmatter.config, *outline.config}
        tests = read_tests(sections, self.reader, frontmatter, outline.calling_steps, config_names)
        outline.config = frozenset(config_names)
        if not self.source.failed:
            subflows = {name: tuple(draft.step for draft in steps) for name, steps in sequences.subflows.items()}
            outline.program = make_program(
                frontmatter,
                self.document,
                main=tuple(draft.step for draft in sequences.main),
                fault=tuple(draft.step for draft in sequences.fault),
                subflows={**subflows, **libraries.included_subflows(drafts)},
                tests=tests,
                mask=tuple(sorted(outline.mask)),
                masked_assigns=copies_of(MaskedNames(outline.mask).masks, drafts),
                connections=tuple(sorted(_connections(drafts, frontmatter))),
            )
            checks.check_lookups(outline.program, drafts, self.source)
            outline.program = None if self.source.failed else outline.program
        return outline

    def _loop_names(self) -> tuple[str, ...]:
        """Every name that a foreach here gives. Which of them a step can see is checked later."""
        entries = (step.fence.entries.get("as") for step in self.document.steps() if step.fence)
        chosen = {entry.value.text for entry in entries if entry}
        return tuple(sorted({"item", "index", *filter(is_loop_name, chosen)}))

    def _read_sequences(self, name: str) -> Sequences:
        document, source = self.document, self.source
        subflows: dict[str, Section] = {}
        for section in document.of_kind("subflow"):
            self._check_subflow(section, subflows.setdefault(section.name.text, section))
        linker = Linker(source, name, subflows, lambda other: self.others.outline(other, self.workspace))

        def read(sections: list[Section]) -> list[Draft]:
            drafts = [read_step(section, self.reader, linker.resolve) for section in sections]
            link_steps(drafts, source)
            return drafts

        if not document.of_kind("step") and not source.failed:
            end = len(source.text.rstrip())
            source.error(Extent(end, end), "the flow has no step; begin one with `## Step: name`")
        main, fault = read(document.of_kind("step")), read(document.of_kind("fault"))
        return Sequences(main, fault, {name: read(section.steps) for name, section in subflows.items()})

    def _check_subflow(self, section: Section, first: Section) -> None:
        source = self.source
        check_name(section, source)
        if first is not section:
            source.error(
                section.name, f"there is already a subflow of this name, on line {source.line_of(first.start)}"
            )
        if not section.steps:
            source.error(section.name, "this subflow has no step; its steps are `### Step: name`, with three #")
        for entry in section.entries.values():
            source.error(entry.key, "a subflow has no keys of its own; put them under a `### Step: name`")

    def _outline(self, sequences: Sequences, frontmatter: Frontmatter) -> Outline:
        drafts = sequences.drafts()
        outline = Outline(library=frontmatter.values["library"], size=len(self.document.steps()))
        outline.calling_steps = frozenset(draft.step.name for draft in drafts if draft.calls_out)
        outline.mask = frozenset(frontmatter.values.get("mask", ())).union(*(draft.mask for draft in drafts))
        for link in links_of(drafts):
            if link.outline is None:
                continue
            outline.cycle = outline.cycle or link.outline.cycle
            outline.calling_steps |= link.outline.calling_steps
            outline.config |= link.outline.config
            outline.mask |= link.outline.mask
            if link.kind is INCLUDE:
                outline.includes |= {link.callee.name, *link.outline.includes}
                outline.calls |= link.outline.calls
                outline.size += link.outline.size
                self.others.resolver.used |= link.outline.connections
            else:
                outline.calls |= {link.callee.name}
        outline.mask = with_sources(outline.mask, drafts)
        self._refuse_size(outline.size)
        return outline

    def _refuse_size(self, steps: int) -> bool:
        if steps > MAX_STEPS:
            self.source.error(Extent(0, 0), f"the flow has more than {MAX_STEPS:,} steps, with those that it includes")
        return steps > MAX_STEPS

    def _check(
        self, sequences: Sequences, frontmatter: Frontmatter, outline: Outline, loop_names: tuple[str, ...]
    ) -> None:
        source, drafts = self.source, sequences.drafts()
        outline.effects = checks.check_effects(drafts, frontmatter, source)
        checks.check_declared_names(drafts, frontmatter, source)
        checks.check_ceilings(drafts, frontmatter, self.workspace.hard_limit, source)
        checks.check_paths_fit(sequences, frontmatter, source)
        check_result_paths(sequences, frontmatter, source)
        checks.warn_of_idle_keys(sequences, frontmatter, source)
        check_moments(sequences, frontmatter, source)
        order = callees_first(sequences, source)
        if order is None:
            return
        outline.depth = check_depth(sequences, order, source)
        provisions = Provisions(sequences, frontmatter, loop_names, source)
        outline.provides = provisions.check(order)
        outline.needs = frozenset(provisions.needs)
        used = {link.callee.name for link in links_of(drafts) if link.callee.is_subflow}
        for section in self.document.of_kind("subflow") if not source.failed else ():
            if section.name.text not in used:
                source.warning(section.name, "no step runs this subflow")
