"""The blocks that check, steer and build a message."""

from collections.abc import Mapping
from sys import getrefcount

from flows.engine.errors import FlowError
from flows.engine.frame import Filtered, Frame, Part
from flows.engine.messages import blame, unreadable
from flows.language.expressions.errors import ExpressionError
from flows.language.expressions.values import UNSETTLED, NodeList, is_null, marked
from flows.language.steps import Assign, Compose, Condition, Ntd, Route, Rule, Validate, Xslt
from flows.message.body import Body
from flows.message.errors import MessageError, NotXml
from flows.message.values import Value

TEMPLATE_TYPES = {"json": "application/json", "xml": "application/xml", "text": "text/plain; charset=utf-8"}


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
