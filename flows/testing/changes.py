"""How a rerun differs from the delivery that the journal recorded."""

from collections.abc import Iterator
from typing import NamedTuple

from connectors.tracing import TRACEPARENT
from flows.delivery.recording.record import CallRecord, Part
from flows.engine.places import FAULT, step_of
from flows.message.values import Value
from flows.testing.differences import Path, differences, fields_of
from flows.testing.recorded import STORE, Recorded, left_behind, sent_by
from flows.testing.simulation import Simulation

ANSWER = "the answer"


class Change(NamedTuple):
    """`where` is a step or ANSWER. A change in a body has a `path`, and one in a header has that `header`'s name."""

    kind: str
    where: str
    before: Value = None
    after: Value = None
    path: Path | None = None
    renamed: str = ""
    header: str = ""


def is_same(recorded: Recorded, rerun: Simulation) -> bool:
    """The quick way to tell, for most deliveries. If it says no, `changes` may still find none."""
    row, record, answer, made = recorded.row, recorded.record, rerun.answer, rerun.port.exchanges
    if record.answer != Part(answer.headers, answer.content_type, answer.body) or len(made) != len(record.calls):
        return False
    for old, exchange in zip(record.calls, made, strict=True):
        new, sent = exchange.call, old.sent
        if (old.method, old.url, sent.headers, sent.body) != (new.method, new.url, new.headers, new.body or b""):
            return False
    old_data, new_data = recorded.rerun_data, rerun.trace.rerun_data
    left = (new_data.forks, new_data.puts) if new_data else ([], {})
    return (row.outcome, row.status) == (answer.outcome, answer.status) and (old_data.forks, old_data.puts) == left


def changes(recorded: Recorded, rerun: Simulation) -> Iterator[Change]:
    row, record, answer = recorded.row, recorded.record, rerun.answer
    keys = {exchange.call.place: exchange.call.idempotency_key for exchange in rerun.port.exchanges}
    before, after = _by_place([*record.calls, *left_behind(recorded.rerun_data)]), _by_place(sent_by(rerun))
    gone = [call for place, call in before.items() if place not in after]
    for place, new in after.items():
        old = before.get(place) or next((each for each in gone if _address(each) == _address(new)), None)
        if old is None:
            yield Change("new call", _step(new), None, _address(new))
            continue
        if place not in before:
            gone.remove(old)
        found = list(_of_call(old, new))
        # A key is made from the request, so it changes with any other part of it.
        key = keys.get(new.place)
        yield from [each for each in found if not (each.header and key and each.after == key)] or found
    for old in gone:
        yield Change("call no longer made", _step(old), _address(old))

    if (row.outcome, row.status) != (answer.outcome, answer.status):
        why = f": {rerun.error.message}" if rerun.error else ""
        yield Change("outcome changed", ANSWER, f"{row.outcome} {row.status}", f"{answer.outcome} {answer.status}{why}")
    elif record.answer is not None:
        parts = (record.answer, Part(answer.headers, answer.content_type, answer.body))
        old_part, new_part = (
            Part([*it.headers, ("content-type", it.content_type)], it.content_type, it.body) for it in parts
        )
        yield from _of_part(ANSWER, old_part, new_part)


def _by_place(calls: list[CallRecord]) -> dict[str, CallRecord]:
    """The retries at one place send the same, so one stands for all."""
    return {f"{STORE} {call.url}" if call.method == STORE else call.place: call for call in calls}


def _address(call: CallRecord) -> str:
    return f"{call.method} {call.url}"


def _step(call: CallRecord) -> str:
    return FAULT * call.place.startswith(FAULT) + step_of(call.place)


def _of_call(old: CallRecord, new: CallRecord) -> Iterator[Change]:
    if _address(old) != _address(new):
        yield Change("address changed", _step(new), _address(old), _address(new))
    yield from _of_part(_step(new), old.sent, new.sent)


def _of_part(where: str, old: Part, new: Part) -> Iterator[Change]:
    before, after = (
        {name.lower(): value for name, value in part.headers if name.lower() != TRACEPARENT} for part in (old, new)
    )
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name), after.get(name)
        # A multipart boundary is made from the content.
        if was != now and not (was and now and was.partition("boundary=")[0] == now.partition("boundary=")[0]):
            kind = "added" if was is None else "removed" if now is None else "changed"
            yield Change(f"header {kind}", where, was, now, header=name)
    if old.body == new.body:
        return
    found = list(differences(fields_of(old.body, old.content_type), fields_of(new.body, new.content_type)))
    for kind, path, was, now, renamed in found:
        yield Change("type changed" if kind == "retyped" else f"field {kind}", where, was, now, path, renamed)
    if not found:
        old_text, new_text = (part.body.decode(errors="replace") for part in (old, new))
        yield Change("same fields, written differently", where, old_text, new_text)
