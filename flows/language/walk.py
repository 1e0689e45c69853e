"""The one walk over a program and the flows that it calls. Each step says for itself what it does."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from flows.language.program import Program
from flows.language.steps import END, Callee, Footprint, Route, Start, Step

FindFlow = Callable[[str], Program | None]


class Visit(NamedTuple):
    """A step of `program`. `runs` has the label and the steps of each start that runs within the same delivery.

    `queued` says why the step runs from the queue, if it does. `line` is in `program`, and `root_line` in the flow
    where the walk began. For a step that is written elsewhere, each is the line of the step that leads to it.
    """

    program: Program
    step: Step
    footprint: Footprint
    runs: list[tuple[str, tuple[Step, ...]]]
    queued: str
    line: int
    root_line: int


def walk(
    root: Program, steps: tuple[Step, ...], find_flow: FindFlow, queued: str = "", later: bool = True
) -> Iterator[Visit]:
    """These steps of `root`, and all that they set going: each once, and once more if it also runs from the queue.

    Without `later`, what they only put on the queue is left out.
    """
    seen: dict[tuple[int, bool], tuple[Step, ...]] = {}  # Holds each, so that no other can get its id.

    def visit(program: Program, steps: tuple[Step, ...], queued: str, line: int, root_line: int) -> Iterator[Visit]:
        if (id(steps), bool(queued)) in seen:
            return
        seen[id(steps), bool(queued)] = steps
        for step in steps:
            footprint, here = step.footprint(), line or step.line
            from_root = here if program.name == root.name else root_line
            starts = [start for start in footprint.starts if later or not start.queued]
            found = [(start, *target) for start in starts if (target := _target(start, program, find_flow))]
            runs = [(start.label, inner) for start, _, inner in found if not start.queued]
            yield Visit(program, step, footprint, runs, queued, here, from_root)
            for start, owner, inner in found:
                why = queued or (start.queued and f"`{program.name}` {start.queued}")
                of_library = not isinstance(start.target, Callee) or "." in start.target.name
                yield from visit(owner, inner, why, here * of_library, from_root)
                if start.queued:
                    yield from visit(owner, owner.fault, why, 0, from_root)

    return visit(root, steps, queued, 0, 1)


def _target(start: Start, program: Program, find_flow: FindFlow) -> tuple[Program, tuple[Step, ...]] | None:
    if not isinstance(start.target, Callee):
        return program, start.target
    if start.target.is_subflow:
        return program, program.subflows[start.target.name]
    other = find_flow(start.target.name)
    return (other, other.main) if other else None


def unavoidable(steps: tuple[Step, ...]) -> Iterator[Step]:
    """Those that no `when`, route or jump can pass by."""
    indexes = {step.name: index for index, step in enumerate(steps)} | {END: len(steps)}
    jumped_to = 0
    for index, step in enumerate(steps):
        if index >= jumped_to and step.when is None:
            yield step
        targets = (
            [arm.target for arm in step.block.arms] + [step.block.otherwise] if isinstance(step.block, Route) else []
        )
        jumped_to = max([jumped_to, *(indexes[target] for target in (*targets, step.next) if target)])
