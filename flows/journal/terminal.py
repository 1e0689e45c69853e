"""A journal row as lines for a terminal."""

import re
from collections.abc import Iterator

from flows.journal.description import Description, remark_on

FACTS = ("attempt", "dedup_key", "correlation_key", "message", "previous", "original", "parent", "assigns")

# Callers and far ends choose this text, and must not be able to steer the terminal with it.
_CONTROL = re.compile("(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def one_line(row: Description) -> str:
    key = ascii(row["dedup_key"] or row["correlation_key"] or "")[1:-1]
    return (
        f"{row['started']:%Y-%m-%dT%H:%M:%SZ}  {row['id']}  {row['tenant']}/{row['flow']} v{row['version']}  "
        f"{row['door']}  {row['outcome']} {row['status']}  {row['ms']} ms  {key}"
    ).rstrip()


def in_full(row: Description) -> str:
    return harmless("\n".join(_lines(row)))


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _lines(row: Description) -> Iterator[str]:
    yield one_line(row)
    yield from (f"{name.replace('_', ' ')}: {row[name]}" for name in FACTS if row[name])
    for each in row["decisions"]:
        about = f" at {each['step']}" * bool(each["step"]) + ", with a reply" * each["gave_reply"]
        yield f"{each['verdict']}{about}: {_by(each)}"
    yield from _error("Error", row["error"])
    yield from _error("Error in the fault sequence", row["fault_error"])
    for error in row["swallowed_errors"]:
        yield from _error("Swallowed error", error)
    if row["steps"]:
        yield "\n== Steps"
        width = max(len(step["place"]) for step in row["steps"])
        yield from (f"{step['place']:{width}}  {step['state']:8}  {step['ms']} ms" for step in row["steps"])
    if row["logs"]:
        yield "\n== Log"
        yield from (f"{log['step']}: {log['text']}" for log in row["logs"])
    yield from _part(f"Message in: {row['method']} {row['target']}", row["received"])
    for call in row["calls"]:
        yield from _call(call)
    if row["calls_left_out"]:
        yield f"\n== {row['calls_left_out']:,} more calls were made and not kept"
    yield from _part(f"Answer out: {row['status']}", row["answer"])
    for state in row["states"]:
        yield from _part(f"After {state['place']}", state["message"])
        yield f"assigns: {state['assigns']}"


def _call(call: Description) -> Iterator[str]:
    if call.get("held"):
        yield from _part(f"{call['place']}, would be sent: {call['method']} {call['url']}", call["sent"])
        return
    how = "taken from an earlier attempt" if call["recalled"] else "sent"
    yield from _part(f"{call['place']}, {how}: {call['method']} {call['url']}", call["sent"])
    if decided := call["decided"]:
        yield f"\n== {call['place']}, said to have arrived: {_by(decided)}"
    if decided and decided["gave_reply"]:
        yield from _part(f"{call['place']}, reply given by {decided['by']}: {call['status']}", call["answered"])
    else:
        yield from _part(f"{call['place']}, answered: {call['status']} in {call['ms']} ms", call["answered"])
    if call["failure"]:
        yield f"\n== {call['place']}, {call['failure']}: {call['error']}"


def _by(decided: Description) -> str:
    return f"by {decided['by']}, {decided['at']:%Y-%m-%dT%H:%M:%SZ}"


def _error(title: str, error: Description | None) -> Iterator[str]:
    if error:
        step = f" in step {error['step']}" if error["step"] else ""
        line = f", line {error['line']}" if error["line"] else ""
        yield f"\n== {title} ({error['kind']}){step}{line}"
        yield error["message"]
        yield from (f"- {failure}" for failure in error["failures"] if failure not in error["message"])


def _part(title: str, part: Description | None) -> Iterator[str]:
    if part:
        yield f"\n== {title.strip(': ')}"
        yield from (f"{name}: {value}" for name, value in part["headers"])
        yield f"({', '.join(filter(None, [part['content_type'], remark_on(part)]))})"
        if part["body"]:
            yield part["body"]
