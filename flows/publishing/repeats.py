"""Finds the writes that are unsafe to repeat in places where a message can come again."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flows.language.program import Callee, CallFlow, Foreach, Fork, Include, Program, Split, Step


class Exposure(NamedTuple):
    """`line` is in `flow`; `root_line` is that of the step that leads there, in the flow that was asked about."""

    flow: str
    step: str
    line: int
    root_line: int
    reason: str


def exposed_writes(name: str, load: Callable[[str], Program | None], queued_because: str = "") -> Iterator[Exposure]:
    visited: set[tuple[str, str, bool]] = set()

    def enter(caller: Program, callee: Callee, reason: str, root_line: int) -> Iterator[Exposure]:
        mark = (caller.name if callee.is_subflow else "", callee.name, bool(reason))
        if mark in visited:
            return
        visited.add(mark)
        if callee.is_subflow:
            yield from walk(caller, caller.subflows[callee.name], reason, root_line)
        elif program := load(callee.name):
            yield from walk(program, program.main + program.fault, reason, root_line)

    def walk(program: Program, steps: Sequence[Step], reason: str, root_line: int, at: int = 0) -> Iterator[Exposure]:
        """`at` is the line of the step that includes these ones, if they are a library's."""
        for step in steps:
            line = at or step.line
            from_root = line if program.name == name else root_line
            if reason and step.unsafe_to_repeat:
                yield Exposure(program.name, step.name, line, from_root, reason)
            if isinstance(step.block, Include):
                yield from walk(program, step.block.steps, reason, from_root, line)
            for callee, own_reason in _callees(program, step):
                yield from enter(program, callee, reason or own_reason, from_root)

    if root := load(name):
        yield from walk(root, root.main + root.fault, queued_because or _why_it_comes_again(root), 1)


def _why_it_comes_again(program: Program) -> str:
    if program.mode == "queue":
        return f"`{program.name}` is queued"
    if program.files:
        return f"`{program.name}` queues its files"
    if program.trigger and program.trigger.queued:
        return f"the events of `{program.name}` are queued"
    if program.schedules:
        return f"`{program.name}` runs on a schedule"
    return f"`{program.name}` has a dedup key" if program.dedup_key else ""


def _callees(program: Program, step: Step) -> Iterator[tuple[Callee, str]]:
    """What a step starts, each with the reason why that goes on the queue, if it does."""
    match step.block:
        case Fork(callee=callee):
            yield callee, f"`{program.name}` forks it"
        case CallFlow(callee=callee) | Foreach(callee=callee):
            yield callee, ""
        case Split(branches=branches):
            yield from ((callee, "") for callee in branches.values())
    if step.correlation and step.correlation.on_timeout:
        yield step.correlation.on_timeout, f"`{program.name}` queues it when a correlation times out"
