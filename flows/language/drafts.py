"""What reading a step learns beside the step itself, for the checks that look across steps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from flows.language.nodes import Node
from flows.language.program import Program
from flows.language.readers.base import Use
from flows.language.sections import Section
from flows.language.source import Located
from flows.language.steps import Callee, Step
from flows.message.schemas import Schema


class LinkKind(NamedTuple):
    """How a step uses other steps: the kinds of Name that reach them, and whether they run later, from the queue."""

    hands_on: tuple[str, ...]
    detached: bool = False


INCLUDE = LinkKind(("assign", "snapshot", "local"))
BRANCH = LinkKind(("assign", "snapshot", "local"))
CALL = LinkKind(("snapshot", "local"))
FORK = LinkKind(("assign",), detached=True)
TIMEOUT = LinkKind((), detached=True)


class Name(NamedTuple):
    """Something that one step provides and a later one uses. A local is a loop's element or index."""

    kind: Literal["assign", "snapshot", "local"]
    text: str


@dataclass(slots=True)
class Outline:
    """What another flow must know of this one. With errors it has no `program`.

    `needs` are the names that a library leaves to its users. `size` counts steps, with those of includes, and `depth`
    how far calls nest. `cycle` is a chain of flows, reached from here, that leads back into itself.
    `calling_steps`, `config` and `mask` take in the flows that it calls, which share its tests and its journal row.
    """

    library: bool = False
    program: Program | None = None
    first_error: str = ""
    needs: frozenset[Name] = frozenset()
    provides: frozenset[Name] = frozenset()
    effects: frozenset[str] = frozenset()
    calling_steps: frozenset[str] = frozenset()
    config: frozenset[str] = frozenset()
    mask: frozenset[str] = frozenset()
    connections: frozenset[tuple[str, str]] = frozenset()
    includes: frozenset[str] = frozenset()
    calls: frozenset[str] = frozenset()
    size: int = 0
    depth: int = 0
    cycle: tuple[str, ...] = ()


@dataclass(slots=True)
class Link:
    """A step's use of a subflow or of another flow, which then has an `outline`. `gives` is what the use provides."""

    kind: LinkKind
    node: Node
    callee: Callee
    outline: Outline | None = None
    gives: frozenset[Name] = frozenset()
    shares_assigns: bool = False


@dataclass(slots=True)
class Draft:
    """`writes` gives the offset in the file after which each assign is set. `successors` are indexes of steps.

    `holds_moment` says of each value that the step puts in an assign whether it is surely a date or an instant.
    """

    section: Section
    step: Step
    uses: list[Use] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    targets: list[Node] = field(default_factory=list)
    writes: dict[str, int] = field(default_factory=dict)
    holds_moment: list[tuple[str, bool]] = field(default_factory=list)
    effects: list[tuple[str, Located]] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)
    result: Schema | None = None  # what an action gives
    mask: set[str] = field(default_factory=set)
    readable: Iterable[Name] = ()  # what some way to this step provides

    @property
    def calls_out(self) -> bool:
        """Whether a test can answer for it."""
        return bool(self.section.entries.keys() & {"endpoint", "action", "file"})


@dataclass(slots=True)
class Sequences:
    main: list[Draft]
    fault: list[Draft]
    subflows: dict[str, list[Draft]]

    def each(self) -> list[list[Draft]]:
        return [self.main, self.fault, *self.subflows.values()]

    def drafts(self) -> list[Draft]:
        return [draft for sequence in self.each() for draft in sequence]
