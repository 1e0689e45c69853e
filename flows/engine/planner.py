"""Turns a program into closures, once, so that a step does only the work that it needs."""

from collections.abc import Mapping
from functools import cache

from flows.engine import blocks, keys
from flows.engine.action import perform
from flows.engine.elements import assigns_read, loop_assigns
from flows.engine.endpoint import Send, contract_of, preparer, send, send_cached, through
from flows.engine.files import write_file
from flows.engine.frame import Frame, Part, pipeline
from flows.engine.hiding import hide_assigns
from flows.engine.lookups import checking
from flows.engine.lost import body_of
from flows.engine.messages import ReplyOptions
from flows.engine.pages import paged
from flows.engine.plan import Plan, PlannedStep, Steps
from flows.engine.updates import always_stored, may_update, stored_after
from flows.language.program import Program
from flows.language.steps import (
    END,
    Compose,
    Endpoint,
    Route,
    Step,
)
from flows.message.body import Body


def plan(program: Program) -> Plan:
    return Plan(
        program,
        main=_sequence(program, program.main),
        fault=_sequence(program, program.fault),
        subflows={name: _sequence(program, steps) for name, steps in program.subflows.items()},
        has_fault=bool(program.fault),
        keeps_states=program.log_level == "debug",
        always_stored=always_stored(program),
        may_update=may_update(program),
        loop_assigns=cache(lambda subflow: loop_assigns(program, program.entry(subflow))),
    )


def _sequence(program: Program, steps: tuple[Step, ...]) -> Steps:
    indexes = {step.name: index for index, step in enumerate(steps)} | {END: len(steps)}
    planned, stores = [], any(step.kv_put for step in steps)
    for index, step in enumerate(steps):
        # A route that fails, and is told to continue, takes its `else`.
        target = step.block.otherwise if isinstance(step.block, Route) else step.next
        following = index + 1 if target is None else indexes[target]
        parts, footprint = _parts(program, step, indexes), step.footprint()
        if stores and (footprint.writes or footprint.starts) and (shapes := stored_after(steps, index)):
            parts.insert(0, keys.kv_hold(shapes))
        calls = bool(step.endpoint or step.action)
        planned.append(PlannedStep(step.name, step.line, step.when, pipeline(parts), following, step.on_error, calls))
    return tuple(planned)


def _parts(program: Program, step: Step, indexes: Mapping[str, int]) -> list[Part]:
    parts: list[Part] = []
    if hide := hide_assigns(program, step):
        parts.append(hide)
    if step.into and step.on_error != "halt_flow" and step.into not in assigns_read(step, but="when"):
        parts.append(keys.drop_carried(step.into))
    if step.snapshot:
        parts.append(keys.snapshot(step.snapshot))
    if step.restore:
        parts.append(keys.restore(step.restore))
    work = _work(program, step, indexes)
    parts += [keys.correlated(step.correlation, pipeline(work))] if step.correlation else work
    if step.schema:
        parts.append(keys.schema(step.schema, step.coerce))
    if step.coerce and step.content_type and not step.endpoint:
        parts.append(keys.content_type(step.content_type))  # coercion gives JSON

    if step.into is not None:
        parts.append(keys.into(step.into))
    elif step.block and step.block.result == "made" and not step.endpoint:
        parts.append(keys.adopt_made)
    elif any((step.endpoint, step.action, step.kv_get, step.schema, step.content_type)) or (
        step.block and step.block.result
    ):
        parts.append(keys.adopt)

    if step.kv_put:
        parts.append(keys.kv_put(step.kv_put))
    if step.log:
        parts.append(keys.log(step.log))
    if step.response_status or step.response_headers:
        parts.append(keys.respond(step.response_status, step.response_headers))
    if step.ack:
        parts.append(keys.ack)
    if step.fail:
        parts.append(keys.fail(step.fail, step.response_status))
    return parts


def _work(program: Program, step: Step, indexes: Mapping[str, int]) -> list[Part]:
    work: list[Part] = []
    if step.block:
        work.append(blocks.part_of(program, step, step.block, indexes, _sequence))
    if step.kv_get:
        work.append(keys.kv_get(step.kv_get))
    if step.content_type and not isinstance(step.block, Compose):
        work.append(keys.content_type(step.content_type))
    if step.endpoint:
        work.append(_call(program, step, step.endpoint))
    if step.action:
        work.append(perform(contract_of(program, step, step.action), step.action, step.on_unknown))
    if step.file:
        work.append(write_file(step.file))
    return work


def _call(program: Program, step: Step, endpoint: Endpoint) -> Part:
    prepare = preparer(contract_of(program, step, endpoint), endpoint)
    sender: Send = send_cached if endpoint.cache and not endpoint.writes else send
    if endpoint.connection:
        sender = through(endpoint.connection, sender)
    if step.on_unknown:
        sender = checking(step.on_unknown, sender)
    # A flow's read options describe what callers send. A scheduled one is sent nothing, so its `csv` is for replies.
    options = ReplyOptions(csv=program.read_options.csv if program.schedules else None)
    if endpoint.pages:
        return paged(endpoint.pages, prepare, sender, lambda reply: body_of(reply, options))

    async def part(frame: Frame, result: Body) -> Body:
        return body_of(await sender(frame, prepare(frame.token, result)), options)

    return part
