"""The state of a delivery while it runs, and of each of its branches."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from inspect import iscoroutinefunction

from connectors.calls import Reply
from flows.engine.errors import FlowError
from flows.engine.plan import Pipeline, Plan
from flows.engine.port import Port
from flows.language.token import Token
from flows.message.body import Body
from flows.message.values import Value

# A step is a pipeline of parts. Each is handed the step's result so far, which begins as the message.
Part = Callable[["Frame", Body], Body | Awaitable[Body]]

NO_SNAPSHOTS: Mapping[str, Body] = {}


def pipeline(parts: list[Part]) -> Pipeline:
    return tuple((part, iscoroutinefunction(part)) for part in parts)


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


class CachedRead:
    __slots__ = ("reply", "turn")

    def __init__(self) -> None:
        self.reply: Reply | None = None
        self.turn = asyncio.Lock()


class RunState:
    """What all branches of a delivery share, and what its answer and its journal row need afterwards.

    `incoming` is the sender's message: what is wrong with that one is the sender's fault.
    """

    __slots__ = (
        "acked",
        "answered",
        "branches",
        "cache",
        "headers",
        "incoming",
        "logs",
        "plan",
        "port",
        "snapshots",
        "states",
        "status",
        "step",
        "swallowed",
        "token",
        "trace",
        "turn_ends",
    )

    def __init__(self, plan: Plan, token: Token, port: Port) -> None:
        self.plan = plan
        self.token = token
        self.port = port
        self.incoming = token.body
        self.status: int | None = None
        self.headers: list[tuple[str, str]] = []
        self.answered = False
        self.acked = False
        self.swallowed: list[FlowError] = []
        self.logs: list[tuple[str, str]] = []
        self.trace: list[tuple[str, float, str]] = []
        self.states: list[tuple[str, Body, dict[str, Value]]] = []
        self.step = ""
        self.snapshots: Mapping[str, Body] = NO_SNAPSHOTS
        self.cache: dict[str, CachedRead] | None = None
        self.branches = 0
        self.turn_ends = 0.0


class Frame:
    """`plan` is the flow whose steps these are; `made` is the last message that one of its blocks built."""

    __slots__ = ("depth", "group", "jump", "looping", "made", "plan", "prefix", "run", "snapshots", "token")

    def __init__(self, run: RunState, plan: Plan, token: Token, prefix: str) -> None:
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
