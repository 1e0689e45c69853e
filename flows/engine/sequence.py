"""The loop that runs a sequence of steps."""

from time import perf_counter

from flows.engine import limits
from flows.engine.errors import FlowError
from flows.engine.frame import Abandoned, Filtered, Frame, Halted
from flows.engine.lost import or_empty
from flows.engine.messages import explain
from flows.engine.plan import PlannedStep, Steps
from flows.message.body import Body


async def run_steps(frame: Frame, steps: Steps) -> None:
    """Raises FlowError, or Filtered, Halted or Abandoned for whoever began the branch."""
    run, token, prefix, group = frame.run, frame.token, frame.prefix, frame.group
    trace = run.trace
    traced = limits.TRACED_IN_LOOPS if frame.looping else limits.TRACED
    index, end = 0, len(steps)
    while index < end:
        if group is not None and group.stopped():
            raise Abandoned
        step = steps[index]
        run.step = token.place = place = prefix + step.name
        token.draws = 0
        found = result = token.body
        response = token.response
        began = perf_counter()
        try:
            if step.when is None or step.when(token):
                for part, waits in step.parts:
                    result = await part(frame, result) if waits else part(frame, result)
                state = "ok"
                if frame.jump is None:
                    index = step.next
                else:
                    index, frame.jump = frame.jump, None
            else:
                state = "skipped"
                index += 1
        except Filtered:
            state = "filtered"
            raise
        except (Halted, Abandoned):
            state = "failed"
            raise
        except Exception as cause:
            state = "failed"
            error = explain(cause, run.incoming, token.body, result)
            _swallow_or_raise(frame, step, place, found, error)
            if step.calls and token.response is response:
                token.response = None  # It failed before its call, and the answer to an earlier one is not its own.
            index = step.next
        except BaseException:
            state = "failed"
            raise
        finally:
            if len(trace) < traced or (state == "failed" and len(trace) < traced + limits.TRACED_FAILURES):
                trace.append((place, perf_counter() - began, state))
                if run.plan.keeps_states and state == "ok":
                    run.states.append((place, or_empty(token.body), token.assigns.copy()))


def _swallow_or_raise(frame: Frame, step: PlannedStep, place: str, found: Body, error: FlowError) -> None:
    if error.place is None:
        error.step, error.place, error.line, error.found = step.name, place, step.line, found
    frame.token.body = found
    frame.jump = None
    if step.on_error == "halt_flow" or error.parks:
        raise error
    frame.token.error = error.as_value()
    if len(frame.run.swallowed) < limits.SWALLOWED:
        frame.run.swallowed.append(error)
    if step.on_error == "halt_branch":
        raise Halted(error)
