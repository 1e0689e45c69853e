"""Whether a message's steps can leave something in the installation: a fork, a correlation, a value or a file."""

from collections.abc import Callable

from flows.language.program import Callee, CallFlow, Foreach, Fork, Include, Program, Split, Step


def leaves_traces(program: Program, subflow: str | None, failed: bool, load: Callable[[str], Program | None]) -> bool:
    """`subflow` is where the message starts, if not in the main sequence."""
    if subflow is None and program.correlation_key is not None:
        return True
    start = program.main if subflow is None else program.subflows.get(subflow, ())
    waiting, seen = [(program, start), (program, program.fault if failed else ())], set()
    while waiting:
        owner, steps = waiting.pop()
        if id(steps) in seen:
            continue
        seen.add(id(steps))
        for step in steps:
            if isinstance(step.block, Fork) or step.correlation or step.kv_put or step.file:
                return True
            if isinstance(step.block, Include):
                waiting.append((owner, step.block.steps))
            for callee in _callees(step):
                if callee.is_subflow:
                    waiting.append((owner, owner.subflows[callee.name]))
                elif other := load(callee.name):
                    waiting.append((other, other.main))
    return False


def _callees(step: Step) -> list[Callee]:
    match step.block:
        case CallFlow(callee=callee) | Foreach(callee=callee):
            return [callee]
        case Split(branches=branches):
            return list(branches.values())
    return []
