"""The tree of an expression. `start` and `end` are offsets into its text."""

from dataclasses import dataclass

from flows.message.values import Value


@dataclass(slots=True)
class Node:
    start: int
    end: int
    depth: int


@dataclass(slots=True)
class Constant(Node):
    value: Value


@dataclass(slots=True)
class Name(Node):
    name: str


@dataclass(slots=True)
class ListOf(Node):
    items: list[Node]


@dataclass(slots=True)
class ObjectOf(Node):
    fields: list[tuple[Node, Node]]


@dataclass(slots=True)
class Path(Node):
    """A step is a key, an index, an expression that gives one, or None for `[*]`."""

    base: Node
    steps: list[str | int | Node | None]


@dataclass(slots=True)
class Call(Node):
    callee: Node
    arguments: list[Node]


@dataclass(slots=True)
class Lambda(Node):
    parameters: list[str]
    body: Node


@dataclass(slots=True)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(slots=True)
class Chain(Node):
    """Operands joined by operators of one precedence. It is flat, so a long one is not a deep one."""

    operands: list[Node]
    operators: list[str]


@dataclass(slots=True)
class Choice(Node):
    condition: Node
    then: Node
    otherwise: Node
