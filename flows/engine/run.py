"""One delivery's way through a plan."""

from contextlib import suppress

from flows.engine.errors import FlowError
from flows.engine.frame import Filtered, Frame, Halted, RunState
from flows.engine.lost import or_empty
from flows.engine.messages import checked, explain
from flows.engine.places import FAULT
from flows.engine.sequence import run_steps
from flows.language.program import Trigger


class Run(RunState):
    async def main(self) -> bool:
        """False if the message was filtered."""
        program, token = self.plan.program, self.token
        if program.trigger is not None:
            await self._take_event(program.trigger)
        if program.schema is not None:
            options = program.read_options.csv
            token.body = self.incoming = await checked(program.schema, token.body, token.body, program.coerce, options)
        frame = Frame(self, self.plan, token, "")
        try:
            await run_steps(frame, self.plan.main)
        except Filtered:
            return False
        except Halted:
            pass
        finally:
            self.snapshots = frame.snapshots
        if program.response_schema is not None:
            await checked(program.response_schema, token.body, None, False, None)
        token.body = or_empty(token.body)
        return True

    async def _take_event(self, trigger: Trigger) -> None:
        body, ceiling = self.token.body, self.port.max_size
        # A source cannot be refused as a caller can, so such an event was queued all the same, to be a dead letter.
        if trigger.queued and len(body.raw) > ceiling:
            problem = f"the event is larger than the ceiling of {ceiling} bytes (max_size)"
            raise FlowError("limit", problem, status=413, outcome="rejected")
        if trigger.spec.output.schema:
            await checked(trigger.spec.output.checker, body, body, False, None)
        try:
            trigger.bind(self.token)
        except Exception as cause:
            raise explain(cause, body, body) from cause

    async def subflow(self, name: str) -> bool:
        """Run a subflow in place of the main sequence. False if the message was filtered."""
        steps = self.plan.subflows.get(name)
        if steps is None:
            raise FlowError("subflow", f"this version of the flow has no subflow `{name}`")
        try:
            await run_steps(Frame(self, self.plan, self.token, ""), steps)
        except Filtered:
            return False
        except Halted:
            pass
        self.token.body = or_empty(self.token.body)
        return True

    async def fault(self, error: FlowError) -> None:
        """Run the fault sequence. If it is `answered` afterwards, the token's body is the answer."""
        token = self.token
        self.status, self.headers = None, []
        if error.found is not None:
            token.body = error.found
        token.error = error.as_value()
        frame = Frame(self, self.plan, token, FAULT, self.snapshots)
        try:
            with suppress(Filtered, Halted):
                await run_steps(frame, self.plan.fault)
        except FlowError:
            self.acked = False
            raise
        self.acked = self.acked and not error.parks
        if frame.made is not None:
            self.answered, token.body = True, frame.made
