"""What a parked message tells the person who must decide."""

from flows.delivery.ledger.entries import Entry
from flows.engine.errors import FlowError
from flows.engine.places import step_of

MOST_FORMER = 5


def parking_error(entry: Entry) -> FlowError:
    step = step_of(entry.place)
    if entry.kind == "changed":
        text = f"step `{step}` has already sent this message's write, and would now send a different one"
        error = FlowError("changed", text, status=409, parks=True)
    elif entry.kind == "renamed":
        former = ", ".join(f"`{place}`" for place in entry.former)
        text = (
            f"this version no longer writes at {former}, where this message has written, and its step `{step}` "
            "may be such a write under a new name, so it is not sent"
        )
        error = FlowError("changed", text, status=409, parks=True)
    elif entry.kind == "expired":
        text = (
            f"a write of step `{step}` may have taken effect, and was first sent so long ago that the far end may have "
            "forgotten its key (idempotency_window), so it is not repeated"
        )
        error = FlowError("unknown", text, status=409, outcome="unknown", parks=True)
    elif entry.kind == "undone":
        former = ", ".join(f"`{place}`" for place in entry.former[:MOST_FORMER])
        text = (
            f"the write of `{entry.place}` succeeded, but the fault sequence then wrote to the same far end at "
            f"{former}, and may have undone it"
        )
        error = FlowError("undone", text, status=409, parks=True)
    elif entry.kind == "asked":
        text = (
            f"the write of `{entry.place}` has arrived, but its reply was lost, and the flow reads it; get it from "
            "the far end, and give it with `farend dead_letters resolve ID --reply FILE` or in the admin"
        )
        error = FlowError("reply", text, status=409, parks=True)
    else:
        write = f"a write of step `{step}`" if entry.place == step else f"the write of `{entry.place}`"
        text = f"{write} may have taken effect, and its `idempotency` is none, so it is not repeated"
        error = FlowError("unknown", text, status=409, outcome="unknown", parks=True)
    error.step = step
    return error


def blocker_of(questions: list[Entry]) -> FlowError:
    error = parking_error(questions[0])
    error.message += and_others(len(questions) - 1)
    return error


def and_others(count: int) -> str:
    return f"; {count} other write{' waits' if count == 1 else 's wait'} for a decision too" * (count > 0)
