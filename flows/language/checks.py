"""Checks of the steps against what the frontmatter declares: effects, config, parameters, ceilings and the schema."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from flows.language.declarations.blocks import BLOCKS
from flows.language.declarations.frontmatter import EFFECTS
from flows.language.declarations.steps import LATE_KEYS
from flows.language.drafts import INCLUDE, Draft, Sequences
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.frontmatter import Frontmatter
from flows.language.nodes import Entry
from flows.language.program import QUEUED_TIMEOUT, SYNC_TIMEOUT, Program
from flows.language.readers.base import Reader, Use
from flows.language.source import Located, Source
from flows.language.walk import walk

if TYPE_CHECKING:
    from flows.message.schemas.schema import Schema


def check_effects(drafts: list[Draft], frontmatter: Frontmatter, source: Source) -> frozenset[str]:
    """Gives the effects that the steps need."""
    declared = frozenset(EFFECTS.choices) if frontmatter.refused("effects") else frontmatter.effects
    needed = list(_effects_in(frontmatter.uses, source))
    for draft in drafts:
        own = [*draft.effects, *_effects_in(draft.uses, source)]
        for link in draft.links:
            if link.kind is INCLUDE and link.outline:
                own += [(effect, link.node) for effect in sorted(link.outline.effects)]
        needed += own
        if entry := draft.section.entries.get("effects"):
            _check_step_effects(entry, own, declared, source)
    for effect, where in needed:
        if effect not in declared:
            source.error(where, f"this needs the effect `{effect}`; add it to `effects` in the frontmatter")
    return frozenset(effect for effect, _ in needed)


def _effects_in(uses: list[Use], source: Source) -> Iterator[tuple[str, Located]]:
    for use in uses:
        for effect, offset in use.compiled.effects.items():
            yield effect, use.node.locate(source.text, offset)


def _check_step_effects(
    entry: Entry, needed: list[tuple[str, Located]], declared: frozenset[str], source: Source
) -> None:
    listed = Reader(Source("")).read(entry.value, EFFECTS) or ()
    for effect in listed:
        if effect not in declared:
            source.error(entry.value, f"the effect `{effect}` is not among the frontmatter's `effects`")
    for effect, where in needed:
        if effect not in listed:
            source.error(where, f"this needs the effect `{effect}`, which the step's own `effects` leaves out")


def check_declared_names(drafts: list[Draft], frontmatter: Frontmatter, source: Source) -> None:
    known: dict[str, tuple[list[str], str]] = {}
    if not frontmatter.refused("config"):
        known["ctx"] = list(frontmatter.config), "`config` in the frontmatter"
    if not frontmatter.refused("path") and not frontmatter.values["library"]:
        pattern = frontmatter.values.get("path")
        known["params"] = list(pattern.names if pattern else ()), "the flow's `path`"
    for use in [*frontmatter.uses, *(use for draft in drafts for use in draft.uses)]:
        for path in use.compiled.paths:
            if path.root in known and path.steps and path.steps[0] not in known[path.root][0] and not source.full:
                name, (names, place) = str(path.steps[0]), known[path.root]
                message = f"`{path.root}.{excerpt(name)}` is not declared by {place}{suggestion(name, names)}"
                source.error(use.node.locate(source.text, path.start, path.end), message)


def check_ceilings(drafts: list[Draft], frontmatter: Frontmatter, hard_limit: int, source: Source) -> None:
    sizes = [(frontmatter.values.get("max_size"), frontmatter.entries)]
    calls = ((draft.step.endpoint or draft.step.action, draft.section.entries) for draft in drafts)
    sizes += [(call.max_size, entries) for call, entries in calls if call]
    for size, entries in sizes:
        if size is not None and size > hard_limit:
            source.error(entries["max_size"].value, f"`max_size` is above the hard limit of {hard_limit:,} bytes")


def warn_of_idle_keys(sequences: Sequences, frontmatter: Frontmatter, source: Source) -> None:
    values, entries = frontmatter.values, frontmatter.entries
    forks = any(link.kind.detached for draft in sequences.drafts() for link in draft.links)
    queued = values["mode"] == "queue" or "schedule" in entries or "files" in entries
    queued = queued or ("trigger" in values and values["trigger"].queued)
    if "queue_order_key" in entries and not (forks or queued):
        source.warning(entries["queue_order_key"].key, "requests are put in order only with `mode: queue`")
    for draft in sequences.main if values["mode"] == "queue" else ():
        if entry := draft.section.entries.get("response_headers"):
            source.warning(entry.key, "with `mode: queue` the caller has its 202 before this step runs")
    for draft in sequences.main if not (queued or values["library"] or "dedup_key" in entries) else ():
        if entry := draft.section.entries.get("on_unknown"):
            source.warning(
                entry.key, "a caller's message is checked only if the flow has a `dedup_key` or `mode: queue`"
            )
    for draft in sequences.fault:
        if entry := draft.section.entries.get("on_unknown"):
            source.error(entry.key, "the fault sequence is not run again, so it cannot check a write; `fork` this step")
    limit = values.get("timeout") or (QUEUED_TIMEOUT if queued else SYNC_TIMEOUT)
    for draft in () if values["library"] else sequences.main:
        entry, endpoint = draft.section.entries.get("timeout"), draft.step.endpoint
        if entry and endpoint and endpoint.timeout > limit:
            source.warning(entry.value, f"the whole delivery ends after {limit:g}s; raise `timeout` in the frontmatter")


def check_paths_fit(sequences: Sequences, frontmatter: Frontmatter, source: Source) -> None:
    """Follow which schema `$` is known to satisfy, and refuse the paths that no such message has."""
    trigger = frontmatter.values.get("trigger")
    incoming = frontmatter.values.get("schema") or (trigger and trigger.paths)
    for use in frontmatter.uses:
        _check_fit(use, incoming, source)
    for drafts in sequences.each():
        arriving: dict[int, Schema | None] = {0: incoming if drafts is sequences.main else None}
        for index, draft in enumerate(drafts):
            found = arriving.get(index)
            working = None if draft.step.restore else found
            left = _schema_after(draft, working)
            for use in draft.uses:
                key = use.keys[0] if use.keys else ""
                if key != "pages":
                    _check_fit(use, found if key == "when" else left if key in LATE_KEYS else working, source)
            if left is not found and (draft.step.when or draft.step.on_error == "continue"):
                left = None
            for successor in draft.successors:
                arriving[successor] = left if arriving.get(successor, left) is left else None


def _schema_after(draft: Draft, before: "Schema | None") -> "Schema | None":
    entries, fence = draft.section.entries, draft.section.fence
    if "into" in entries:
        return before
    if "action" in entries:
        return draft.step.schema or draft.result
    block = BLOCKS.get(fence.tag.text) if fence else None
    # foreach and split, the blocks with keys, leave the message as it was.
    replaces = fence is not None and (block is None or (block.result and not block.keys))
    if replaces or any(key in entries for key in ("endpoint", "kv_get", "content_type", "schema")):
        return draft.step.schema
    return before


def _check_fit(use: Use, schema: "Schema | None", source: Source) -> None:
    for path in use.compiled.paths if schema else ():
        if schema and path.root == "$" and not source.full and (reason := schema.lacks(path.steps)):
            source.error(use.node.locate(source.text, path.start, path.end), reason)


def check_lookups(program: Program, drafts: list[Draft], source: Source) -> None:
    """The check of an `on_unknown` is a subflow that only reads."""
    for draft in drafts:
        if (lookup := draft.step.on_unknown) is None:
            continue
        where = draft.section.entries["on_unknown"].value.entries["check"].value
        steps = program.subflows[lookup.check.name] if lookup.check.is_subflow else ()
        if not steps:
            source.error(where, f"the check is a subflow of this flow, and `{lookup.check.name}` is another flow")
        for visit in walk(program, steps, lambda _: None):
            if visit.footprint.writes or visit.footprint.stores:
                source.error(where, f"a check may only read, and its step `{visit.step.name}` writes or stores")
