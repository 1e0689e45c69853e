"""A journal row as plain data, for `--json`, the terminal and the admin alike."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from connectors.calls import Decided
from flows.delivery.recording.record import CallRecord, ErrorRecord, Notes, Part, Record, decode_record
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.models.journal import Decision, Delivery

Description = dict[str, Any]


def summarize(row: Delivery) -> Description:
    columns = ("id", "tenant", "flow", "version", "door", "outcome", "status")
    links = ("swallowed", "dedup_key", "correlation_key", "message", "parent")
    return {
        **{name: getattr(row, name) for name in columns},
        "started": datetime.fromtimestamp(row.started, UTC),
        "ms": _milliseconds(row.duration),
        **{name: getattr(row, name) for name in links},
    }


def with_errors(rows: Sequence[Delivery]) -> list[Description]:
    """Summaries for a list, where each failure says what its `error` was. Only their details are read."""
    errors = {}
    for row in Delivery.objects.filter(id__in=[row.id for row in rows if row.status >= 400]).iterator(10):
        if error := (record_of(row).notes or Notes()).error:
            errors[row.id] = f"{error.step}: {error.message}" if error.step else error.message
    return [summarize(row) | {"error": errors.get(row.id)} for row in rows]


def describe(row: Delivery) -> Description:
    record = record_of(row)
    notes = record.notes or Notes()
    return {
        **summarize(row),
        "attempt": record.attempt,
        "previous": record.previous,
        "original": record.original,
        "method": record.method,
        "target": record.target,
        "received": _part(record.received),
        "steps": [{"place": place, "ms": _milliseconds(time), "state": state} for place, time, state in record.steps],
        "calls": [_call(call) for call in record.calls],
        "calls_left_out": notes.calls_left_out,
        "answer": _part(record.answer),
        "error": _error(notes.error),
        "fault_error": _error(notes.fault_error),
        "swallowed_errors": [_error(error) for error in notes.swallowed],
        "logs": [{"step": step, "text": text} for step, text in notes.logs],
        "assigns": notes.assigns,
        "states": [{"place": place, "message": _part(part), "assigns": held} for place, part, held in notes.states],
        "decisions": decisions_on(row.message),
    }


def decisions_on(message: str | None) -> list[Description]:
    """What people have decided about a message, before this delivery or after."""
    rows = Decision.objects.filter(message=message).order_by("pk") if message else ()
    return [
        {"verdict": row.verdict, "step": row.place or None, **_decided(Decided(row.author, row.at, row.gave_reply))}
        for row in rows
    ]


def _decided(decided: Decided) -> Description:
    return {"by": decided.author, "at": datetime.fromtimestamp(decided.at, UTC), "gave_reply": decided.gave_reply}


def record_of(row: Delivery) -> Record:
    return decode_record(bytes(row.detail))


def _call(call: CallRecord) -> Description:
    fields = asdict(call) | {"sent": _part(call.sent), "answered": _part(call.answered)}
    del fields["seconds"], fields["loss"]
    return fields | {"ms": _milliseconds(call.seconds), "decided": call.decided and _decided(call.decided)}


def _error(error: ErrorRecord | None) -> Description | None:
    return asdict(error) if error else None


def _part(part: Part | None) -> Description | None:
    """`body` is the kept bytes, decoded and never parsed. If they are not text, `base64` holds them as well."""
    if part is None:
        return None
    try:
        text, encoded = Body.of_bytes(part.body, part.content_type).text, None
    except MessageError:
        text, encoded = part.body.decode(errors="backslashreplace"), base64.b64encode(part.body).decode()
    return {
        "headers": part.headers,
        "content_type": part.content_type,
        "body": text,
        "base64": encoded,
        "size": len(part.body) if part.size is None else part.size,
        "kept": len(part.body),
        "sha256": part.digest,
    }


def remark_on(part: Description) -> str:
    """What a reader must know about a body, beyond its text."""
    size = f"{part['size']:,} byte{'s' * (part['size'] != 1)}" if part["size"] else "no body"
    if part["sha256"]:
        size += f", cut to the first {part['kept']:,}; SHA-256 {part['sha256']}"
    elif part["kept"] < part["size"]:
        size += ", not kept"
    return size + ("; bytes that are not text are shown as \\xNN" if part["base64"] else "")


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 2)
