"""Elements that take turns share their assigns. This keeps one element's results from passing for the next one's."""

from collections import Counter
from typing import NamedTuple

from flows.language.declarations.steps import LATE_KEYS
from flows.language.program import Program
from flows.language.steps import Assign, Callee, Step
from flows.language.walk import walk

_FIRST_ELEMENT = ("index==0", "0==index", "index<1")


class LoopAssigns(NamedTuple):
    """Each element finds those that are its `own` as they were before the loop.

    The `carried` ones are left to it, until the one step that sets them begins.
    """

    own: frozenset[str]
    carried: frozenset[str]


def loop_assigns(program: Program, steps: tuple[Step, ...]) -> LoopAssigns:
    """A result is carried on purpose if the loop reads it before it sets it, or sets it for the first element only."""
    seen: set[str] = set()
    results: set[str] = set()
    own: set[str] = set()
    writers: Counter[str] = Counter()
    for visit in walk(program, steps, lambda _: None):
        step = visit.step
        read = assigns_read(step)
        own |= results if _reads_any(step) else results & read
        seen |= read
        written = {line.name for line in step.block.assignments} if isinstance(step.block, Assign) else set()
        written |= {step.into} if step.into else set()
        if step.when_written not in _FIRST_ELEMENT:
            results |= _results(step) - seen
        seen |= written
        writers.update(written)
        own |= results & {str(each.steps[0]) for each in step.reads if each.root == "assigns" and each.steps} - written
    return LoopAssigns(frozenset(own), frozenset(name for name, count in writers.items() if count == 1) - own)


def assigns_read(step: Step, but: str | None = None) -> set[str]:
    """Those that it reads before it has its result."""
    early = (each for each in step.reads if each.key not in LATE_KEYS and each.key != but)
    return {str(each.steps[0]) for each in early if each.root == "assigns" and each.steps}


def _results(step: Step) -> set[str]:
    """An `assign` block keeps its values, except where only a swallowed error could leave an old one in place."""
    if isinstance(step.block, Assign) and step.on_error == "continue" and step.when is None:
        return {line.name for line in step.block.assignments if line.operator == "="}
    return {step.into} if step.into else set()


def _reads_any(step: Step) -> bool:
    targets = (start.target for start in step.footprint().starts)
    return any(isinstance(each, Callee) and not each.is_subflow for each in targets) or any(
        each.root == "assigns" and not each.steps for each in step.reads
    )
