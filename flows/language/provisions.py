"""Checks that whatever a step reads, some earlier step or caller can have provided: assigns, snapshots, loop names."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_

from flows.language.declarations.steps import LATE_KEYS
from flows.language.drafts import CALL, INCLUDE, Draft, Link, Name, Sequences
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.frontmatter import Frontmatter
from flows.language.links import links_of
from flows.language.names import Names, Numbering
from flows.language.readers.base import Use
from flows.language.source import Located, Source


class Provisions:
    """In a library, what nothing provides is no error: it is gathered in `needs`, for its users to provide."""

    def __init__(self, sequences: Sequences, frontmatter: Frontmatter, loop_names: Iterable[str], source: Source):
        self.sequences = sequences
        self.frontmatter = frontmatter
        self.loop_names = frozenset(loop_names)
        self.source = source
        self.needs: set[Name] = set()
        self._set_of = Numbering().set_of
        self._written: dict[str, Names] = {}
        self._given: dict[str, Names] = {}

    def check(self, callees_first: list[str]) -> frozenset[Name]:
        """Gives what the main sequence provides."""
        sequences, values = self.sequences, self.frontmatter.values
        for name in callees_first:
            self._written[name] = self._all_provided(sequences.subflows[name])
        presets = self._set_of(Name("assign", name) for each in values.get("schedule", ()) for name in each.assigns)
        presets |= self._set_of(Name("assign", name) for name in self.frontmatter.bound)
        provided = self._all_provided(sequences.main)
        for use in self.frontmatter.uses:
            self._check_use(use, presets)
        self._walk(sequences.main, presets)
        self._walk(sequences.fault, presets | provided)
        for name in reversed(callees_first):
            if name in self._given:
                self._walk(sequences.subflows[name], self._given[name])
        everything = presets | provided | self._all_provided(sequences.fault)
        for node in values.get("persist", ()):
            self._require(Name("assign", node.text), everything, node)
        return frozenset(provided)

    def _walk(self, drafts: list[Draft], given: Names) -> None:
        arriving: dict[int, Names] = {0: given}
        # A step that nothing leads to has an error of its own, and is given all that came above it.
        known = given
        for index, draft in enumerate(drafts):
            known = self._check_step(draft, arriving.pop(index, known))
            for successor in draft.successors:
                arriving[successor] = known | arriving[successor] if successor in arriving else known

    def _check_step(self, draft: Draft, before: Names) -> Names:
        step, entries = draft.step, draft.section.entries
        draft.readable = before
        after = before | self._provided(draft)
        during = before | self._set_of([Name("snapshot", step.snapshot)]) if step.snapshot else before
        if step.restore:
            self._require(Name("snapshot", step.restore), during, entries["restore"].value)
        for use in draft.uses:
            if use.keys and use.keys[0] in LATE_KEYS:
                self._check_use(use, after)
            else:
                self._check_use(use, before, {} if use.keys else draft.writes)
        for link in draft.links:
            self._hand_on(link, during)
        return after

    def _check_use(self, use: Use, known: Names, written_at: Mapping[str, int] | None = None) -> None:
        """`written_at` has the assigns that the lines of the same block set."""
        for path in use.compiled.paths:
            if path.root in self.loop_names:
                name = Name("local", path.root)
            elif path.root == "assigns" and path.steps:
                name = Name("assign", str(path.steps[0]))
                if written_at and written_at.get(name.text, use.node.end + 1) <= use.node.start:
                    continue
            else:
                continue
            if name not in known:
                self._require(name, known, use.node.locate(self.source.text, path.start, path.end))

    def _hand_on(self, link: Link, known: Names) -> None:
        kinds = link.kind.hands_on
        given = self._set_of(link.gives) | known.of_kinds(*kinds)
        if link.shares_assigns:
            given |= self._returned(link)
        if link.callee.is_subflow:
            self._given[link.callee.name] = given | self._given.get(link.callee.name, given)
        for name in sorted(need for need in link.outline.needs if need not in given) if link.outline else ():
            if name.kind in kinds and self.frontmatter.values["library"]:
                self.needs.add(name)
            else:
                advice = "; give it in `with`" if link.kind is CALL and name.kind == "assign" else ""
                what = "the loop name" if name.kind == "local" else f"the {name.kind}"
                message = f"`{link.callee.name}` reads {what} `{excerpt(name.text)}`, which it does not get from here"
                self.source.error(link.node, message + advice)

    def _require(self, name: Name, known: Names, where: Located) -> None:
        maybe_preset = name.kind == "assign" and any(map(self.frontmatter.refused, ("schedule", "trigger")))
        if name in known or self.source.full or maybe_preset:
            return
        if self.frontmatter.values["library"]:
            self.needs.add(name)
            return
        hint = suggestion(name.text, [each.text for each in known if each.kind == name.kind])
        if name.kind == "assign" and not known:
            hint = "; a flow that gets its assigns from another says `library: true`"
        shown = excerpt(name.text)
        messages = {
            "assign": f"no earlier step writes the assign `{shown}`",
            "snapshot": f"no earlier step takes the snapshot `{shown}`",
            "local": f"`{shown}` exists only in a subflow that a `foreach` runs",
        }
        self.source.error(where, messages[name.kind] + hint)

    def _provided(self, draft: Draft) -> Names:
        names = {Name("assign", name) for name in draft.writes}
        if draft.step.snapshot:
            names.add(Name("snapshot", draft.step.snapshot))
        return reduce(or_, map(self._returned, draft.links), self._set_of(names))

    def _all_provided(self, drafts: list[Draft]) -> Names:
        return reduce(or_, map(self._provided, drafts), self._set_of())

    def _returned(self, link: Link) -> Names:
        """What a callee leaves behind for the steps that follow."""
        nothing = self._set_of()
        inner = self._set_of(link.outline.provides) if link.outline else self._written.get(link.callee.name, nothing)
        if link.kind is INCLUDE:
            return inner
        return inner.of_kinds("assign") if link.shares_assigns else nothing


def check_moments(sequences: Sequences, frontmatter: Frontmatter, source: Source) -> None:
    """Refuse an assign in text when all that is ever put in it is a date or an instant."""
    drafts = sequences.drafts()
    writes = [write for draft in drafts for write in draft.holds_moment]
    moments = {name for name, is_moment in writes if is_moment} - {name for name, is_moment in writes if not is_moment}
    for link in links_of(drafts):
        moments -= {name.text for name in link.gives.union(link.outline.provides if link.outline else ())}
    for schedule in frontmatter.values.get("schedule", ()):
        moments -= schedule.assigns.keys()
    for use in (use for draft in drafts for use in draft.uses) if moments else ():
        for path in use.compiled.written:
            if path.root == "assigns" and len(path.steps) == 1 and path.steps[0] in moments:
                message = f"the assign `{path.steps[0]}` holds a date or an instant; write it with date_format()"
                source.error(use.node.locate(source.text, path.start, path.end), message)
