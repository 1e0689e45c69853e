"""Where a version can write. It tells a step that a later version has lost from one that was merely not reached."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from flows.engine.places import FAULT, without_numbers
from flows.language.program import Callee, CallFlow, Foreach, Fork, Include, Program, Split, Step

# Each step that writes or runs others, after the step that runs it: `each[]/`, `each[]/send`. Whole paths could be
# without number, since subflows may call one another.
Outline = frozenset[str]
FindFlow = Callable[[str], Program | None]


def outline_of(program: Program, subflow: str | None, find_flow: FindFlow) -> Outline:
    """`subflow` is where the message starts, if not in the main sequence."""
    start = program.main if subflow is None else program.subflows.get(subflow, ())
    links, seen = {FAULT}, set()
    waiting = [("", program, start), (FAULT, program, program.fault)]
    while waiting:
        parent, owner, steps = waiting.pop()
        if (parent, id(steps)) in seen:
            continue
        seen.add((parent, id(steps)))
        for step in steps:
            if _writes(step):
                links.add(parent + step.name)
            for label, inner_owner, inner in _runs(step, owner, find_flow):
                prefix = without_numbers(f"{step.name}{label}/")
                links.add(parent + prefix)
                waiting.append((prefix, inner_owner, inner))
    return frozenset(links)


def can_write_at(outline: Outline, place: str) -> bool:
    *outer, step = without_numbers(place).split("/")
    return all(parent + child in outline for parent, child in pairwise(["", *(f"{name}/" for name in outer), step]))


def _writes(step: Step) -> bool:
    if step.file or isinstance(step.block, Fork):
        return True
    return bool((step.endpoint and step.endpoint.writes) or (step.action and step.action.spec.writes))


def _runs(step: Step, program: Program, find_flow: FindFlow) -> Iterator[tuple[str, Program, tuple[Step, ...]]]:
    callees: dict[str, Callee] = {}
    match step.block:
        case Include(steps=steps):
            yield "", program, steps
        case CallFlow(callee=callee):
            callees = {"": callee}
        case Foreach(callee=callee):
            callees = {"[]": callee}
        case Split(branches=branches):
            callees = {f"[{name}]": callee for name, callee in branches.items()}
    for label, callee in callees.items():
        if callee.is_subflow:
            yield label, program, program.subflows[callee.name]
        elif other := find_flow(callee.name):
            yield label, other, other.main
