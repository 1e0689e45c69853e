"""From a message to its answer: the time limit, the steps and the fault sequence. A simulation goes the same way."""

import asyncio
import logging
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Generic, TypeVar

from connectors.deadlines import Watchdog
from flows.delivery.answers import Answer, problem_of
from flows.delivery.arrival import Arrival
from flows.delivery.attempt.port import FlowPort
from flows.delivery.recording.record import RerunData
from flows.delivery.recording.trace import Extras, Trace
from flows.delivery.runtime.snapshot import mask_rules
from flows.engine.errors import Conflict, FlowError
from flows.engine.places import FAULT
from flows.engine.run import Run
from flows.language.program import Program
from flows.language.token import Token
from flows.message.errors import MessageError
from flows.message.storage import pack

log = logging.getLogger(__name__)
# Is shown a success before it is committed, and fails the delivery by raising MessageError.
CheckAnswer = Callable[[Answer], Awaitable[None]]
Result = TypeVar("Result")
OwnPort = TypeVar("OwnPort", bound=FlowPort)
# Calls end by themselves at the deadline, and know what that means for a write. Anything else is stopped just after.
CANCEL_MARGIN = 0.25


class Execution(ABC, Generic[OwnPort]):
    arrival: Arrival
    check_answer: CheckAnswer | None
    limit: float
    loop: asyncio.AbstractEventLoop
    port: OwnPort
    program: Program
    run: Run
    watchdog: Watchdog

    @abstractmethod
    async def _hold_correlation(self, key: str) -> None:
        """Give the token its `correlation`, or raise FlowError."""

    @abstractmethod
    def _new_token(self) -> Token: ...

    @abstractmethod
    def _will_retry(self, error: FlowError) -> bool: ...

    @abstractmethod
    async def _commit(self, answer: Answer, error: FlowError | None, trace: Trace) -> Answer: ...

    def _review(self, error: FlowError) -> FlowError:
        """What the error means, in the light of all that the message has done."""
        return error

    async def follow(self, error: FlowError | None = None, handle: bool = True) -> Answer:
        """With an `error` the steps do not run. Without `handle`, neither does the fault sequence."""
        extras = None
        if error is None:
            try:
                answer = await self._in_time(self._steps())
            except FlowError as raised:
                error = raised
        if error is not None:
            extras = Extras(error := self._review(error))
            answer = await self._failure(error, extras, handle)
        run = self.run
        if extras or run.swallowed or run.logs or run.states or self.program.persist or self.port.left_out:
            extras = extras or Extras()
            extras.swallowed, extras.logs, extras.states = run.swallowed, run.logs, run.states
            extras.assigns, extras.calls_left_out = run.token.assigns, self.port.left_out
        arrival, port = self.arrival, self.port
        trace = Trace(
            arrival.flow.mask_rules, arrival.credentials, run.token.started, port.exchanges, run.trace, extras
        )
        if port.hidden:
            trace.credentials, trace.extras = [*arrival.credentials, *port.hidden], extras or Extras()
        if port.deferred or run.token.correlation:
            self._add_rerun_data(trace, error is None)
        return await self._commit(answer, error, trace)

    def expire(self) -> None:
        self._expired = True
        if self._task is not None:
            self._task.cancel()

    async def _in_time(self, work: Awaitable[Result]) -> Result:
        self.port.deadline = monotonic() + self.limit
        self.deadline = self.port.deadline + CANCEL_MARGIN
        self._task, self._expired = asyncio.current_task(self.loop), False
        self.watchdog.watch(self)
        try:
            return await work
        except asyncio.CancelledError:
            if not self._expired or self._task is None or self._task.uncancel():
                raise
            text = f"the delivery did not finish within its timeout of {self.limit:g} s"
            outcome = "unknown" if self.port.in_doubt else "failed"
            error = FlowError("timeout", text, status=504, outcome=outcome, retryable=True)  # type: ignore[arg-type]
            error.step = self.run.step or None
            raise error from None
        except MessageError as cause:
            raise FlowError("message", f"the answer cannot be written: {cause}") from cause
        finally:
            self.watchdog.release(self)

    async def _steps(self) -> Answer:
        if self.arrival.keys.correlation is not None:
            await self._hold_correlation(self.arrival.keys.correlation)
        subflow = self.arrival.incoming.subflow
        while True:
            run = self.run
            try:
                delivered = await (run.main() if subflow is None else run.subflow(subflow))
                break
            except Conflict as conflict:
                await self.port.start_over(conflict.key)
                self.run = Run(run.plan, self._new_token(), run.port, one_at_a_time=run.one_at_a_time)
                self.run.token.correlation = run.token.correlation
        if run.swallowed and self.port.deferred and self.port.deferred.puts:
            raise _withheld(run.swallowed, list(self.port.deferred.puts))
        if delivered:
            body = run.token.body
            answer = Answer("delivered", run.status or 200, run.headers, body.content_type, body.raw, self.arrival.id)
            if self.check_answer is not None:
                await self.check_answer(answer)
            return answer
        return Answer("filtered", run.status or 204, run.headers, "", b"", self.arrival.id)

    async def _failure(self, error: FlowError, extras: Extras, handle: bool) -> Answer:
        run, self.port.has_failed = self.run, True
        if error.kind == "internal" and (cause := error.__cause__) is not None:
            # The exception's text may quote the message, so only its type and its stack are logged.
            stack = "".join(traceback.format_tb(cause.__traceback__))
            log.error("Delivery %s met a %s:\n%s", self.arrival.id, type(cause).__name__, stack)
        if error.kind == "unavailable":
            handle = False
            if self.port.sent:
                error.status, error.outcome = 504, "unknown"
        if handle and run.plan.has_fault and not self._will_retry(error):
            try:
                return await self._in_time(self._handled(error))
            except FlowError as second:
                extras.fault_error = second
        return problem_of(error)

    async def _handled(self, error: FlowError) -> Answer:
        run = self.run
        await run.fault(error)
        if not run.answered:
            answer = problem_of(error, run.status)
            answer.headers = [*answer.headers, *run.headers]
            return answer
        body = run.token.body
        return Answer(error.outcome, run.status or error.status, run.headers, body.content_type, body.raw)

    def _add_rerun_data(self, trace: Trace, succeeded: bool) -> None:
        """What the delivery read beside its message, and what it leaves behind."""
        data, deferred, correlation = RerunData(), self.port.deferred, self.run.token.correlation
        data.correlation = pack(correlation) if correlation else None
        if deferred is not None:
            data.reads = deferred.reads
            data.forks = [fork for fork in deferred.forked if fork.place.startswith(FAULT) != succeeded]
            if succeeded:
                data.puts = {key: value for key, (value, _) in deferred.puts.items()}
            if names := {name for callee in deferred.callees.values() for name in callee.program.mask}:
                names.update(self.program.mask)
                trace.rules = mask_rules(frozenset(names), self.port.tenant.secrets, self.program.read_options)
        trace.rerun_data = data


def _withheld(swallowed: list[FlowError], keys: list[str]) -> FlowError:
    """Stored after a failure, a watermark would skip that record for good. Left out in silence, it would never move."""
    first, retryable = swallowed[0], all(error.retryable for error in swallowed)
    names = ", ".join(f"`{key}`" for key in keys[:3]) + f" and {len(keys) - 3:,} more" * (len(keys) > 3)
    others = f" (and {len(swallowed) - 1:,} more)" * (len(swallowed) > 1)
    text = f"{names} cannot be stored, since `{first.place}` failed: {first.message}{others}"
    return FlowError("withheld", text, retryable=retryable, retry_after=first.retry_after)
