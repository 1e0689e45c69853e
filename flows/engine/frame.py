"""The state of a delivery while it runs, and of each of its branches."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from inspect import iscoroutinefunction

from msgspec import Struct, field

from connectors.calls import Reply
from flows.engine.errors import FlowError
from flows.engine.plan import Pipeline, Plan
from flows.engine.port import Port
from flows.language.token import Token
from flows.message.body import Body
from flows.message.values import Value

# A step is a pipeline of parts. Each is handed the step's result so far, which begins as the message.
Part = Callable[["Frame", Body], Body | Awaitable[Body]]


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


class CachedRead(Struct):
    reply: Reply | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class RunState(Struct, eq=False):
    """What all branches of a delivery share, and what its answer and its journal row need afterwards.

    `incoming` is the sender's message: what is wrong with that one is the sender's fault.
    `puts` counts how often branches that run side by side have stored each key, and `updaters` says which of
    them has read a key in order to store it. With `one_at_a_time` they take turns.
    """

    plan: Plan
    token: Token
    port: Port
    incoming: Body | None = None
    status: int | None = None
    headers: list[tuple[str, str]] = []
    answered: bool = False
    acked: bool = False
    swallowed: list[FlowError] = []
    logs: list[tuple[str, str]] = []
    trace: list[tuple[str, float, str]] = []
    states: list[tuple[str, Body, dict[str, Value]]] = []
    step: str = ""
    snapshots: Mapping[str, Body] = {}
    cache: dict[str, CachedRead] | None = None
    branches: int = 0
    turn_ends: float = 0.0
    puts: dict[str, int] = {}
    updaters: dict[str, str] = {}
    one_at_a_time: bool = False

    def __post_init__(self) -> None:
        self.incoming = self.token.body


class Frame(Struct, eq=False):
    """`plan` is the flow whose steps these are; `made` is the last message that one of its blocks built."""

    run: RunState
    plan: Plan
    token: Token
    prefix: str
    snapshots: Mapping[str, Body] = {}
    group: Group | None = None
    depth: int = 0
    looping: bool = False
    puts_seen: Mapping[str, int] = {}  # What `run.puts` said when this branch read a key.
    keys_read: Mapping[str, str] = {}  # The last key of each shape that it has read without a lock.
    made: Body | None = None
    before_loop: Mapping[str, Value] = {}  # What the assigns that this element's loop carries held before it.
    jump: int | None = None

    def branch(self, plan: Plan, token: Token, prefix: str) -> Frame:
        reads = self.puts_seen, self.keys_read
        return Frame(self.run, plan, token, prefix, self.snapshots, self.group, self.depth + 1, self.looping, *reads)
