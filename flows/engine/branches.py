"""The blocks that run other steps: include, call_flow, foreach, split and fork."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import perf_counter

from flows.engine import limits
from flows.engine.errors import FlowError
from flows.engine.frame import Abandoned, Filtered, Frame, Group, Halted, Part
from flows.engine.lost import LostBody, known_of, require_whole
from flows.engine.messages import checked, explain
from flows.engine.plan import Steps
from flows.engine.port import Target
from flows.engine.sequence import run_steps
from flows.language.expressions.values import marked, marked_object
from flows.language.steps import Callee, CallFlow, Foreach, Fork, Split
from flows.language.token import Token
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.values import Value


def include(steps: Steps) -> Part:
    async def part(frame: Frame, result: Body) -> Body:
        token = frame.token
        prefix, place, draws = frame.prefix, token.place, token.draws
        frame.prefix = f"{place}/"
        try:
            await run_steps(frame, steps)
        finally:
            frame.prefix, token.place, token.draws = prefix, place, draws
        last, token.body = token.body, result
        return last

    return part


def call_flow(block: CallFlow, kept_aside: bool) -> Part:
    """A callee that ends early has no result. Unless `into` takes that in, the caller's branch ends the same way."""

    async def part(frame: Frame, result: Body) -> Body:
        token = frame.token.copy()
        token.assigns = dict(block.assigns(frame.token)) if block.assigns else {}
        inner = frame.branch(frame.plan, token, f"{token.place}/")
        try:
            await enter(inner, block.callee)
        except Filtered:
            if not kept_aside:
                raise
            return Body.of_value(None)
        except Halted as halted:
            frame.token.error = token.error
            if not kept_aside:
                raise
            return Body.of_value({"error": halted.error.as_value()})
        finally:
            frame.token.response = token.response
        if inner.made is token.body and not kept_aside:
            frame.made = token.body
        return token.body

    return part


def foreach(block: Foreach, gathers: bool) -> Part:
    async def part(frame: Frame, result: Body) -> Body:
        outer = frame.token
        elements = block.over(outer)
        branches = Branches(frame, len(elements), gathers)
        in_turn, response = block.concurrency == 1, outer.response
        own: dict[str, Value] = {}
        if in_turn and len(elements) > 1:
            callee = block.callee
            plan = frame.plan if callee.is_subflow else frame.run.port.flow(callee.name)[0]
            names = plan.loop_assigns(callee.name if callee.is_subflow else None)
            own, branches.before_loop = known_of(outer.assigns, names.own), known_of(outer.assigns, names.carried)

        async def run_one(index: int) -> None:
            token = outer.copy()
            if in_turn:
                token.assigns, token.response = outer.assigns, response
                if index:
                    token.assigns.update(own)
            token.locals[block.name] = element = elements[index]
            token.locals["index"] = index
            token.body = Body.of_value(element)
            try:
                await branches.run(index, index, token, block.callee, looping=True)
            finally:
                if in_turn:
                    outer.assigns = token.assigns  # A lost reply replaces them.
            if in_turn and token.response is not response:
                outer.response = token.response

        await branches.run_all(run_one, block.concurrency)
        if not gathers:
            return result
        return branches.first_lost() or Body.of_value(marked(list(branches.gathered().values())))

    return part


def split(block: Split, gathers: bool) -> Part:
    names = list(block.branches)

    async def part(frame: Frame, result: Body) -> Body:
        branches = Branches(frame, len(names), gathers)

        async def run_one(index: int) -> None:
            name = names[index]
            await branches.run(index, name, frame.token.copy(), block.branches[name], looping=frame.looping)

        await branches.run_all(run_one, len(names))
        if not gathers:
            return result
        by_name = {names[index]: value for index, value in branches.gathered().items()}
        return branches.first_lost() or Body.of_value(marked_object(by_name))

    return part


def fork(block: Fork) -> Part:
    def part(frame: Frame, result: Body) -> Body:
        token = frame.token.copy()
        if block.assigns:
            token.assigns.update(block.assigns(frame.token))
        require_whole(token.assigns)
        frame.run.port.fork(token.place, target_of(frame, block.callee), token)
        return result

    return part


def target_of(frame: Frame, callee: Callee) -> Target:
    return Target(frame.plan.program.name, callee.name) if callee.is_subflow else Target(callee.name)


class Branches:
    """One run of a foreach or a split. What it gives does not depend on which branch finishes first."""

    def __init__(self, frame: Frame, count: int, gathers: bool) -> None:
        run = frame.run
        run.branches += count
        if run.branches > limits.MAX_BRANCHES:
            raise FlowError("limit", f"the loops of one delivery may run {limits.MAX_BRANCHES:,} times in all")
        self.frame = frame
        self.count = count
        self.group = frame.group
        self.allowance = limits.Allowance(run.port.max_size) if gathers else None
        self.results: dict[int, Value] = {}
        self.before_loop: dict[str, Value] = {}
        self.lost: dict[int, LostBody] = {}
        self.last_error: tuple[int, dict[str, Value] | None] = (-1, frame.token.error)

    def gathered(self) -> dict[int, Value]:
        return {index: self.results[index] for index in range(self.count) if index in self.results}

    def first_lost(self) -> LostBody | None:
        return self.lost[min(self.lost)] if self.lost else None

    async def run(self, index: int, label: int | str, token: Token, callee: Callee, looping: bool) -> None:
        frame, run = self.frame, self.frame.run
        if perf_counter() > run.turn_ends:
            await asyncio.sleep(0)
            run.turn_ends = perf_counter() + limits.TURN
        inner = frame.branch(frame.plan, token, f"{frame.token.place}[{label}]/")
        inner.group, inner.looping, inner.before_loop = self.group, looping, self.before_loop
        try:
            await enter(inner, callee)
        except Filtered:
            pass
        except Halted as halted:
            self._keep(index, Body.of_value({"error": halted.error.as_value()}))
        else:
            self._keep(index, token.body)
        if token.error is not frame.token.error and index > self.last_error[0]:
            self.last_error = (index, token.error)

    async def run_all(self, run_one: Callable[[int], Awaitable[None]], concurrency: int) -> None:
        if min(concurrency, self.count) > 1 and not self.frame.run.one_at_a_time:
            await self._side_by_side(run_one, min(concurrency, self.count))
        else:
            for index in range(self.count):
                await run_one(index)
        self.frame.token.error = self.last_error[1]

    async def _side_by_side(self, run_one: Callable[[int], Awaitable[None]], width: int) -> None:
        """After a failure no step starts, but none is cancelled: a write cut short would be left unknown."""
        group = self.group = Group(self.group)
        waiting = iter(range(self.count))
        failures: list[tuple[int, FlowError]] = []

        async def work() -> None:
            for index in waiting:
                if group.stopped():
                    return
                try:
                    await run_one(index)
                except Abandoned:
                    return
                except Exception as cause:
                    group.failed = True
                    failures.append((index, explain(cause, None)))

        async with asyncio.TaskGroup() as workers:
            for _ in range(width):
                workers.create_task(work())
        if failures:
            raise min(failures, key=lambda failure: (not failure[1].parks, failure[0]))[1]
        if group.stopped():
            raise Abandoned

    def _keep(self, index: int, result: Body) -> None:
        if self.allowance is None:
            return
        if type(result) is LostBody:
            self.lost[index] = result
            return
        try:
            self.results[index] = result.value
        except MessageError as cause:
            raise explain(cause, self.frame.run.incoming, result) from cause
        # A value that no format can write may still be of use to later steps.
        with suppress(MessageError):
            self.allowance.take(len(result.raw))


async def enter(frame: Frame, callee: Callee) -> None:
    if frame.depth > limits.MAX_DEPTH:
        raise FlowError("limit", f"flows and subflows may call one another {limits.MAX_DEPTH} deep")
    if callee.is_subflow:
        await run_steps(frame, frame.plan.subflows[callee.name])
        return
    token, run = frame.token, frame.run
    frame.plan, token.ctx = run.port.flow(callee.name)
    program = frame.plan.program
    if program.schema:
        token.body = await checked(program.schema, token.body, run.incoming, program.coerce, program.read_options.csv)
    await run_steps(frame, frame.plan.main)
    if program.response_schema:
        await checked(program.response_schema, token.body, None, False, None)
