"""Where a version can write. It tells a step that a later version has lost from one that was merely not reached."""

from itertools import pairwise

from flows.engine.places import FAULT, without_numbers
from flows.language.program import Program
from flows.language.walk import FindFlow, walk

# Each step that writes or runs others, after the step that runs it: `each[]/`, `each[]/send`. Whole paths could be
# without number, since subflows may call one another.
Outline = frozenset[str]


def outline_of(program: Program, subflow: str | None, find_flow: FindFlow) -> Outline:
    """`subflow` is where the message starts, if not in the main sequence."""
    start = program.entry(subflow)
    sequences, names = [("", start), (FAULT, program.fault)], {}
    for visit in walk(program, start + program.fault, find_flow, later=False):
        inner = [(without_numbers(f"{visit.step.name}{label}/"), steps) for label, steps in visit.runs]
        names[id(visit.step)] = [prefix for prefix, _ in inner] + [visit.step.name] * visit.footprint.writes
        sequences += inner
    return frozenset(
        {FAULT, *(parent + name for parent, steps in sequences for step in steps for name in names[id(step)])}
    )


def can_write_at(outline: Outline, place: str) -> bool:
    *outer, step = without_numbers(place).split("/")
    return all(parent + child in outline for parent, child in pairwise(["", *(f"{name}/" for name in outer), step]))
