"""No two flows of a tenant may wait for the same file, since only one would get it; and none for its own output."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import NamedTuple

from connectors.bindings.base import ConnectionView, Consumed
from connectors.models import Connection
from flows.checking.batch import Candidate
from flows.checking.published import Published, live_versions
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.language.findings import Finding
from flows.language.program import Files, Program, Trigger
from flows.language.walk import walk
from flows.models import Flow

_TAG = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)
_LONGEST_NAME = 255


class _Taker(NamedTuple):
    """`kind` is `files`, or the name of a trigger's connector."""

    flow: str
    kind: str
    consumed: Consumed


def check_folders(candidates: Sequence[Candidate]) -> None:
    for tenant in {candidate.key[0] for candidate in candidates}:
        batch = [(each, each.passed.program) for each in candidates if each.key[0] == tenant]
        programs = [program for _, program in batch if program]
        takers = list(_takers(tenant, programs))
        others = _live_programs(tenant, {taker.kind for taker in takers}, but={program.name for program in programs})
        takers += _takers(tenant, others)
        for candidate, _ in batch:
            for ours, theirs in product([taker for taker in takers if taker.flow == candidate.key[1]], takers):
                if _compete(ours, theirs):
                    message = f"the flow `{theirs.flow}` takes {theirs.consumed.what} too; {theirs.consumed.advice}"
                    candidate.findings.append(Finding(1, 1, message))


def _takers(tenant: str, programs: Sequence[Program]) -> Iterator[_Taker]:
    for program in programs:
        if files := program.files:
            what, advice = f"such files from `{files.dir}`", "change `dir` or `pattern`"
            yield _Taker(program.name, "files", Consumed(files.dir, what, advice, files.patterns))
        if program.trigger and (consumed := _ask_binding(tenant, program.trigger)):
            yield _Taker(program.name, program.trigger.entry.manifest.name, consumed)


def _ask_binding(tenant: str, trigger: Trigger) -> Consumed | None:
    manifest = trigger.entry.manifest
    row = Connection.objects.filter(tenant__slug=tenant, connector=manifest.name, name=trigger.connection).first()
    binding = trigger.entry.binding(row.binding if row else "")
    if binding is None or (trigger.connection and row is None):
        return None
    fields = manifest.field_defaults | (row.fields if row else {})
    connection = ConnectionView(manifest.name, trigger.connection, fields=fields)
    return binding.consumes(trigger.spec.name, trigger.spec.input.completed(trigger.written), connection)


def _live_programs(tenant: str, words: set[str], but: set[str]) -> list[Program]:
    """Only those whose text has one of the words, which saves compiling the rest."""
    others = Flow.objects.filter(tenant__slug=tenant).exclude(name__in=but).values_list("live", flat=True)
    programs = []
    for version_id in {each for word in words for each in others.filter(live__source__contains=word)}:
        with suppress(BrokenVersion):
            programs.append(load_program(version_id))
    return programs


def _compete(one: _Taker, other: _Taker) -> bool:
    if one.flow == other.flow or (one.kind, one.consumed.place) != (other.kind, other.consumed.place):
        return False
    return any(overlap(a.lower(), b.lower()) for a in one.consumed.patterns for b in other.consumed.patterns)


def check_own_files(candidates: Sequence[Candidate], published: Published) -> None:
    for tenant in {candidate.key[0] for candidate in candidates}:
        _check_own_files(tenant, {each.key[1]: each for each in candidates if each.key[0] == tenant}, published)


def _check_own_files(tenant: str, batch: dict[str, Candidate], published: Published) -> None:
    """A live flow may come to feed itself too, by a new version of one that it calls."""

    @cache
    def find(name: str) -> Program | None:
        return batch[name].passed.program if name in batch else published.program((tenant, name))

    is_called = any(not batch.keys().isdisjoint(version.calls) for version in live_versions(tenant))
    for root in [*map(find, batch), *(_live_programs(tenant, {"files"}, but=set(batch)) if is_called else ())]:
        if not (root and root.files):
            continue
        passed = None
        for visit in walk(root, root.main + root.fault, find):
            passed = batch.get(visit.program.name, passed)
            if not (passed and visit.step.file and _takes(root.files, visit.step.file.written)):
                continue
            if root.name in batch:
                culprit, line, who = batch[root.name], visit.root_line, "this flow"
            else:
                culprit, line, who = passed, visit.line if visit.program.name in batch else 1, f"the flow `{root.name}`"
            where = "" if visit.program is root else f" in the step `{visit.step.name}` of `{visit.program.name}`"
            message = (
                f"{who} takes such files from `{root.files.dir}`, so it would run again on what it writes{where}; "
                "write to another directory, or change `pattern`"
            )
            if (finding := Finding(line, 1, message)) not in culprit.findings:
                culprit.findings.append(finding)


def _takes(files: Files, template: str) -> bool:
    """Only where the directory is literal. A watched one has no brace, so a brace can stand for each tag."""
    folder, name = posixpath.split(_TAG.sub("{", template))
    if posixpath.normpath(folder) != files.dir or len(name) > _LONGEST_NAME:
        return False
    name = re.sub(r"\{(?:.*\{)?", "*", name)
    triggers = (f"*{files.marker}",) if files.marker else files.patterns
    return any(overlap(name.lower(), pattern.lower()) for pattern in triggers)


def overlap(one: str, other: str) -> bool:
    """Whether some name fits both patterns."""

    @cache
    def fits(a: str, b: str) -> bool:
        if not a or not b:
            return not (a + b).strip("*")
        if "*" in (a[0], b[0]):
            return fits(a[1:], b) or fits(a, b[1:])
        return (a[0] == b[0] or "?" in (a[0], b[0])) and fits(a[1:], b[1:])

    return fits(one, other)
