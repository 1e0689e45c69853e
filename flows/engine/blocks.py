"""The part for each kind of block. Those that run other steps are in `branches`."""

from collections.abc import Callable, Mapping
from sys import getrefcount
from typing import assert_never

from flows.engine import branches
from flows.engine.errors import FlowError
from flows.engine.frame import Filtered, Frame, Part
from flows.engine.messages import blame, unreadable
from flows.engine.plan import Steps
from flows.language.expressions.errors import ExpressionError
from flows.language.expressions.values import UNSETTLED, NodeList, is_null, marked
from flows.language.program import Program
from flows.language.steps import (
    Assign,
    Block,
    CallFlow,
    Compose,
    Condition,
    Foreach,
    Fork,
    Include,
    Ntd,
    Route,
    Rule,
    Split,
    Step,
    Validate,
    Xslt,
)
from flows.message.body import Body
from flows.message.errors import MessageError, NotXml
from flows.message.values import Value

Planner = Callable[[Program, tuple[Step, ...]], Steps]
TEMPLATE_TYPES = {"json": "application/json", "xml": "application/xml", "text": "text/plain; charset=utf-8"}


def part_of(program: Program, step: Step, block: Block, indexes: Mapping[str, int], plan: Planner) -> Part:
    """`indexes` has the steps of this sequence by name."""
    match block:
        case Validate():
            return validate(block)
        case Condition():
            return condition(block)
        case Route():
            return route(block, indexes)
        case Compose():
            return compose(block, step.content_type)
        case Ntd():
            return ntd(block)
        case Xslt():
            return xslt(block, program.time_limit(queued=False))
        case Assign():
            return assign(block)
        case Include():
            return branches.include(plan(program, block.steps))
        case CallFlow():
            return branches.call_flow(block, kept_aside=step.into is not None)
        case Foreach():
            return branches.foreach(block, gathers=step.into is not None)
        case Split():
            return branches.split(block, gathers=step.into is not None)
        case Fork():
            return branches.fork(block)
    assert_never(block)


def validate(block: Validate) -> Part:
    rules = block.rules

    def part(frame: Frame, result: Body) -> Body:
        token = frame.token
        broken: tuple[Rule, ...] = ()
        for rule in rules:
            try:
                if rule.holds(token):
                    continue
            except ExpressionError:
                pass
            except MessageError:
                if unreadable(token.body, None):
                    raise
            broken += (rule,)
        if broken:
            failures = tuple(rule.message for rule in broken)
            status = 400 if any(rule.syntactic for rule in broken) else 422
            raise FlowError("validation", "; ".join(failures), status=status, outcome="rejected", failures=failures)
        return result

    return part


def condition(block: Condition) -> Part:
    holds = block.holds

    def part(frame: Frame, result: Body) -> Body:
        if not holds(frame.token):
            raise Filtered
        return result

    return part


def route(block: Route, indexes: Mapping[str, int]) -> Part:
    arms = [(arm.holds, indexes[arm.target]) for arm in block.arms]
    otherwise = indexes[block.otherwise]

    def part(frame: Frame, result: Body) -> Body:
        frame.jump = next((target for holds, target in arms if holds(frame.token)), otherwise)
        return result

    return part


def compose(block: Compose, content_type: str | None) -> Part:
    value = block.value
    return lambda frame, result: Body.of_value(value(frame.token), content_type)


def ntd(block: Ntd) -> Part:
    render = block.render
    made_type = TEMPLATE_TYPES[block.format]
    structured = block.format != "text"

    def part(frame: Frame, result: Body) -> Body:
        made = Body.of_bytes(render(frame.token).encode(), made_type)
        # Values are escaped, but what a template leaves in on a condition can still be a comma too many.
        if structured and (error := unreadable(made, None)):
            raise error
        return made

    return part


def xslt(block: Xslt, timeout: float) -> Part:
    stylesheet, params = block.stylesheet, block.params

    async def part(frame: Frame, result: Body) -> Body:
        given = params(frame.token) if params else {}
        try:
            return await stylesheet.transform(result, given, timeout, frame.run.port.max_size)
        except NotXml as cause:
            raise blame(result, frame.run.incoming, "unreadable", f"cannot be read: {cause}") from cause

    return part


def assign(block: Assign) -> Part:
    lines = [(line.name, line.operator, line.value) for line in block.assignments]

    def part(frame: Frame, result: Body) -> Body:
        token = frame.token
        assigns = token.assigns
        for name, operator, value in lines:
            if operator == "+=":
                _append(assigns, name, value(token))
            elif operator == "=" or is_null(assigns.get(name)):
                assigns[name] = value(token)
        return result

    return part


def _holders(assigns: dict[str, Value], name: str) -> int:
    return getrefcount(assigns[name])


_UNSHARED = _holders({"probe": []}, "probe")


def _append(assigns: dict[str, Value], name: str, item: Value) -> None:
    """Grow the list in place only while nothing else refers to it, which keeps a loop of appends linear."""
    if is_null(assigns.get(name)):
        assigns[name] = marked([item])
    elif not isinstance(assigns[name], list):
        raise FlowError("expression", f"`{name} += …` appends to a list, but `{name}` holds something else")
    elif _holders(assigns, name) == _UNSHARED and (type(item) not in UNSETTLED or type(assigns[name]) is NodeList):
        assigns[name].append(item)
    else:
        assigns[name] = marked([*assigns[name], item])
