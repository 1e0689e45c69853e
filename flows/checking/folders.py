"""No two flows of a tenant may wait for the same file, since only one would get it; and none for its own output."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from flows.checking.batch import Candidate
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.language.findings import Finding
from flows.language.program import Files, Program
from flows.models import Flow

_TAG = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)
_LONGEST_NAME = 255


def check_folders(candidates: Sequence[Candidate]) -> None:
    for tenant in {candidate.key[0] for candidate in candidates}:
        batch = [(each, each.passed.program) for each in candidates if each.key[0] == tenant]
        programs = [program for _, program in batch if program]
        if not any(program.files for program in programs):
            continue
        programs += live_programs(tenant, "files", but={program.name for program in programs})
        watching = {program.name: program.files for program in programs if program.files}
        for candidate, program in batch:
            for name, files in watching.items():
                if program and program.files and name != program.name and _compete(program.files, files):
                    message = f"the flow `{name}` takes such files from `{files.dir}` too; change `dir` or `pattern`"
                    candidate.findings.append(Finding(1, 1, message))


def check_own_files(candidates: Sequence[Candidate]) -> None:
    for candidate in candidates:
        program, sequences = candidate.passed.program, candidate.passed.sequences
        if not (program and program.files and sequences):
            continue
        for draft in sequences.drafts():
            if draft.step.file and _takes(program.files, draft.section.entries["file"].value.text):
                message = (
                    f"this flow takes such files from `{program.files.dir}`, so it would run again on what it writes; "
                    "write to another directory, or change `pattern`"
                )
                candidate.findings.append(Finding(draft.step.line, 1, message))


def _takes(files: Files, template: str) -> bool:
    """Only where the directory is literal. A watched one has no brace, so a brace can stand for each tag."""
    folder, name = posixpath.split(_TAG.sub("{", template))
    if posixpath.normpath(folder) != files.dir or len(name) > _LONGEST_NAME:
        return False
    name = re.sub(r"\{(?:.*\{)?", "*", name)
    triggers = (f"*{files.marker}",) if files.marker else files.patterns
    return any(overlap(name.lower(), pattern.lower()) for pattern in triggers)


def live_programs(tenant: str, word: str, but: set[str]) -> list[Program]:
    """Only those whose text has the word, which saves compiling the rest."""
    programs = []
    others = Flow.objects.filter(tenant__slug=tenant, live__source__contains=word).exclude(name__in=but)
    for version_id in others.values_list("live", flat=True):
        with suppress(BrokenVersion):
            programs.append(load_program(version_id))
    return programs


def _compete(one: Files, other: Files) -> bool:
    return one.dir == other.dir and compete(one.patterns, other.patterns)


def compete(patterns: Sequence[str], others: Sequence[str]) -> bool:
    return any(overlap(a.lower(), b.lower()) for a in patterns for b in others)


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
