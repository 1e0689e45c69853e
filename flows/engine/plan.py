"""A program as the engine runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from flows.engine.elements import LoopAssigns
from flows.language.program import Program
from flows.language.steps import Guard

# Each part with whether it is to be awaited, so that a step that does not wait makes no coroutine.
Pipeline = tuple[tuple[Callable[..., Any], bool], ...]


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """`next` is the index of the step that follows when this one has run."""

    name: str
    line: int
    when: Guard | None
    parts: Pipeline
    next: int
    on_error: str
    calls: bool


Steps = tuple[PlannedStep, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    """`loop_assigns` is asked for a subflow by its name, or for the main sequence by None."""

    program: Program
    main: Steps
    fault: Steps
    subflows: Mapping[str, Steps]
    has_fault: bool
    keeps_states: bool
    always_stored: frozenset[str]
    may_update: bool
    loop_assigns: Callable[[str | None], LoopAssigns]
