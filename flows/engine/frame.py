"""A sequence as it is planned, and the state of one branch that runs it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from flows.engine.errors import FlowError
from flows.language.program import Guard
from flows.language.token import Token
from flows.message.body import Body

if TYPE_CHECKING:
    from flows.engine.planner import Plan
    from flows.engine.run import Run

# A step is a pipeline of parts. Each is handed the step's result so far, which begins as the message.
Part = Callable[["Frame", Body], Body | Awaitable[Body]]
# Each part with whether it is to be awaited, so that a step that does not wait makes no coroutine.
Pipeline = tuple[tuple[Callable[["Frame", Body], Any], bool], ...]

NO_SNAPSHOTS: Mapping[str, Body] = {}


def pipeline(parts: list[Part]) -> Pipeline:
    return tuple((part, iscoroutinefunction(part)) for part in parts)


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """`next` is the index of the step that follows when this one has run."""

    name: str
    line: int
    when: Guard | None
    parts: Pipeline
    next: int
    on_error: str


Steps = tuple[PlannedStep, ...]


class Filtered(Exception):
    """A condition ended the branch."""


class Halted(Exception):
    """A swallowed error ended the branch."""

    def __init__(self, error: FlowError) -> None:
        self.error = error


class Abandoned(Exception):
    """A branch that runs beside this one has failed."""


class Group:
    """Branches that run side by side, perhaps within a branch of another group."""

    __slots__ = ("failed", "outer")

    def __init__(self, outer: Group | None) -> None:
        self.outer = outer
        self.failed = False

    def stopped(self) -> bool:
        return self.failed or (self.outer is not None and self.outer.stopped())


class Frame:
    """`plan` is the flow whose steps these are; `made` is the last message that one of its blocks built."""

    __slots__ = ("depth", "group", "jump", "looping", "made", "plan", "prefix", "run", "snapshots", "token")

    def __init__(self, run: Run, plan: Plan, token: Token, prefix: str) -> None:
        self.run = run
        self.plan = plan
        self.token = token
        self.prefix = prefix
        self.snapshots = NO_SNAPSHOTS
        self.made: Body | None = None
        self.jump: int | None = None
        self.group: Group | None = None
        self.depth = 0
        self.looping = False

    def branch(self, plan: Plan, token: Token, prefix: str) -> Frame:
        inner = Frame(self.run, plan, token, prefix)
        inner.snapshots = self.snapshots
        inner.group = self.group
        inner.depth = self.depth + 1
        inner.looping = self.looping
        return inner
