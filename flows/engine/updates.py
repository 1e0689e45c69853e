"""Tells the stored values that a flow updates from those that it mostly reads, such as a cached token."""

from collections.abc import Iterator

from flows.language.program import Program
from flows.language.steps import Callee, Step
from flows.language.walk import unavoidable, walk


def always_stored(program: Program) -> frozenset[str]:
    """The shapes of the keys that every run stores, unless it is filtered or fails."""
    seen: set[int] = set()

    def shapes(steps: tuple[Step, ...]) -> Iterator[str]:
        if id(steps) in seen:
            return
        seen.add(id(steps))
        for step in unavoidable(steps):
            if step.kv_put:
                yield step.kv_put.shape
            for start in step.footprint().starts:
                if not isinstance(start.target, Callee):
                    yield from shapes(start.target)
                elif start.target.is_subflow:
                    yield from shapes(program.subflows[start.target.name])

    return frozenset(shapes(program.main))


def stored_after(steps: tuple[Step, ...], index: int) -> frozenset[str]:
    """The shapes of the keys that are stored whenever this step runs: under its guard, or with no way round."""
    rest, guard = steps[index:], steps[index].when_written
    certain = [*unavoidable(rest), *(step for step in rest if guard and step.when_written == guard)]
    return frozenset(step.kv_put.shape for step in certain if step.kv_put)


def may_update(program: Program) -> bool:
    """Whether one delivery can both read a value and store it. What another flow does is not known here."""
    gets = puts = False
    for visit in walk(program, program.main, lambda _: None):
        starts = visit.footprint.starts
        if any(isinstance(each.target, Callee) and not (each.target.is_subflow or each.queued) for each in starts):
            return True
        gets, puts = gets or bool(visit.step.kv_get), puts or bool(visit.step.kv_put)
    return gets and puts
