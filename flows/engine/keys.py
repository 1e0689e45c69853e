"""The parts that a step's keys add around its block and its call."""

from flows.engine import limits
from flows.engine.branches import target_of
from flows.engine.errors import Conflict, FlowError, Postponed
from flows.engine.frame import Frame, Part
from flows.engine.lost import LostBody, assign_lost
from flows.engine.messages import checked, retyped
from flows.engine.places import FAULT
from flows.engine.plan import Pipeline
from flows.engine.port import Opening
from flows.language.expressions.values import as_text, settle
from flows.language.steps import CorrelationOpen, Evaluator, KvGet, KvPut, TextEvaluator
from flows.message.body import Body
from flows.message.schemas import Schema
from flows.message.values import Value
from flows.message.xml import Nodes


def snapshot(name: str) -> Part:
    def part(frame: Frame, result: Body) -> Body:
        frame.snapshots = {**frame.snapshots, name: result}
        return result

    return part


def restore(name: str) -> Part:
    def part(frame: Frame, result: Body) -> Body:
        if name not in frame.snapshots:
            raise FlowError("snapshot", f"the step that takes the snapshot `{name}` has not run")
        frame.token.body = frame.snapshots[name]
        return frame.token.body

    return part


def correlated(correlation: CorrelationOpen, work: Pipeline) -> Part:
    """Open the correlation, then do the step's work: the callback may come before the answer does."""

    async def part(frame: Frame, result: Body) -> Body:
        token, port = frame.token, frame.run.port
        given = correlation.key(token)
        key = "" if given is None else as_text(given)
        if not key:
            raise FlowError("expression", "`correlation_open` gave no key")
        state = _storable(correlation.state(token)) if correlation.state else result.value
        on_timeout = target_of(frame, correlation.on_timeout) if correlation.on_timeout else None
        await port.open_correlation(token.place, Opening(key, state, correlation.deadline, on_timeout))
        try:
            for inner, waits in work:
                result = await inner(frame, result) if waits else inner(frame, result)
        except Exception as error:
            if isinstance(error, Postponed) or not (isinstance(error, FlowError) and (error.parks or error.in_doubt)):
                port.cancel_correlation(key)
            raise
        return result

    return part


def content_type(wanted: str) -> Part:
    return lambda frame, result: retyped(result, wanted)


def kv_get(get: KvGet) -> Part:
    async def part(frame: Frame, result: Body) -> Body:
        run, key = frame.run, get.key(frame.token)
        for_update = get.shape in frame.plan.always_stored
        value = await _get(frame, key, for_update)
        if frame.group is not None:
            frame.puts_seen = {**frame.puts_seen, key: run.puts.get(key, 0)}
        if not for_update:
            frame.keys_read = {**frame.keys_read, get.shape: key}
        return Body.of_value(value)

    return part


def kv_hold(shapes: frozenset[str]) -> Part:
    """For a write that goes with an update, such as shipping what is in stock. A Conflict must come before it."""

    async def part(frame: Frame, result: Body) -> Body:
        for shape, key in frame.keys_read.items():
            if shape in shapes:
                await _get(frame, key, for_update=True)
        return result

    return part


async def _get(frame: Frame, key: str, for_update: bool) -> Value:
    run = frame.run
    # Found only at the put, a race would come after the writes that rest on this value.
    if for_update and _may_race(frame):
        branch = frame.prefix.rpartition("]")[0]
        if run.updaters.setdefault(key, branch) != branch:
            raise _take_turns(frame, key)
    return await run.port.kv_get(frame.token.place, key, for_update)


def schema(wanted: Schema, coerce: bool) -> Part:
    async def part(frame: Frame, result: Body) -> Body:
        return await checked(wanted, result, frame.run.incoming, coerce, None)

    return part


def into(name: str) -> Part:
    def part(frame: Frame, result: Body) -> Body:
        if type(result) is LostBody:
            assign_lost(frame.token, name, result)
        else:
            frame.token.assigns[name] = result.value
        return frame.token.body

    return part


def drop_carried(name: str) -> Part:
    """Should the step fail, an earlier element's result must not stand in for its own."""

    def part(frame: Frame, result: Body) -> Body:
        if name in frame.before_loop:
            frame.token.assigns[name] = frame.before_loop[name]
        return result

    return part


def adopt(frame: Frame, result: Body) -> Body:
    frame.token.body = result
    return result


def adopt_made(frame: Frame, result: Body) -> Body:
    frame.token.body = frame.made = result
    return result


def kv_put(put: KvPut) -> Part:
    async def part(frame: Frame, result: Body) -> Body:
        run, token = frame.run, frame.token
        key = put.key(token)
        await run.port.kv_put(key, _storable(put.value(token)) if put.value else result.value, put.ttl)
        if _may_race(frame):
            count = run.puts.get(key, 0)
            if frame.puts_seen.get(key, count) != count:
                raise _take_turns(frame, key)
            run.puts[key] = count + 1
            if key in frame.puts_seen:
                frame.puts_seen = {**frame.puts_seen, key: count + 1}
        return result

    return part


def _may_race(frame: Frame) -> bool:
    """The fault sequence stores nothing, and cannot start over."""
    return frame.group is not None and not frame.prefix.startswith(FAULT)


def _take_turns(frame: Frame, key: str) -> Conflict:
    frame.run.one_at_a_time = True
    return Conflict(key)


def log(line: TextEvaluator) -> Part:
    def part(frame: Frame, result: Body) -> Body:
        logs, token = frame.run.logs, frame.token
        text = line(token)
        if len(logs) < limits.LOGGED:
            logs.append((token.place, text))
        elif len(logs) == limits.LOGGED:
            logs.append((token.place, f"Only the first {limits.LOGGED:,} lines are kept."))
        return result

    return part


def respond(status: Evaluator | None, headers: tuple[tuple[str, TextEvaluator], ...]) -> Part:
    names = {name.lower() for name, _ in headers}

    def part(frame: Frame, result: Body) -> Body:
        run, token = frame.run, frame.token
        # A flow that is called by another does not speak to that one's caller.
        if frame.plan is run.plan:
            given = [(name.lower(), value(token)) for name, value in headers]
            if status:
                run.status = _status(status, frame)
            run.headers = [header for header in run.headers if header[0] not in names] + given
        return result

    return part


def ack(frame: Frame, result: Body) -> Body:
    frame.run.acked = True
    return result


def fail(message: TextEvaluator, status: Evaluator | None) -> Part:
    def part(frame: Frame, result: Body) -> Body:
        code = _status(status, frame) if status else 500
        if 400 <= code < 500:
            raise FlowError("fail", message(frame.token), status=code, outcome="rejected")
        raise FlowError("fail", message(frame.token), status=max(code, 500))

    return part


def _storable(value: Value) -> Value:
    return value if isinstance(value, Nodes) and value.is_tree else settle(value)


def _status(status: Evaluator, frame: Frame) -> int:
    code = status(frame.token)
    if type(code) is not int or not 200 <= code <= 599:
        raise FlowError("expression", "`response_status` must be a whole number from 200 to 599")
    return code
