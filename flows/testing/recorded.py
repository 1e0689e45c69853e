"""A journal row as something to run again: its true values, and the world as that delivery met it."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from connectors.calls import STAND_IN, Call, Reply
from flows.delivery.ids import seed_of
from flows.delivery.incoming import Incoming
from flows.delivery.recording.record import (
    CallRecord,
    Part,
    Record,
    RerunData,
    decode_record,
    parts_of,
    stored_rerun_data,
)
from flows.delivery.recording.row import call_record
from flows.engine.places import FAULT
from flows.message import json
from flows.message.errors import MessageError
from flows.message.masking import Masker, MaskRules
from flows.message.storage import unpack
from flows.message.values import Value
from flows.testing.differences import differences, fields_of
from flows.testing.simulation import SimulatedMessage, Simulation, Stubs
from tenants.crypto import UnsealError, unseal

FORK, STORE = "FORK", "STORE"
_NO_DATA = RerunData()
_NOT_THE_FLOW = {
    "crashed": "its process stopped",
    "unavailable": "the database was unavailable",
    "timeout": "it ran out of time",
    "changed": "it was parked for a person",
    "undone": "it was parked for a person",
    "reply": "it was parked for a person",
    "echo": "a reply repeated a credential, and was not kept",
    "correlation": "a correlation was not in the state that it needed",
    "connection": "a connection could not be used",
}


class NotRepeatable(Exception):
    """The message says why, about the delivery as `it`."""


class Row(NamedTuple):
    """The columns of a journal row that a rerun needs."""

    id: str
    version: int
    door: str
    outcome: str
    status: int
    message: str | None
    detail: bytes


class Recorded(Stubs):
    """`record` has the true values, and `masked` is what the journal shows. Raises NotRepeatable."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.record = self.masked = masked = decode_record(row.detail)
        _check(row, masked)
        try:
            if masked.unmasked is not None:
                self.record = decode_record(unseal(masked.unmasked))
            self.rerun_data = stored_rerun_data(masked.rerun_data) if masked.rerun_data else _NO_DATA
        except UnsealError as error:
            raise NotRepeatable("its true values cannot be decrypted") from error
        self.guessed = False
        self._used = 0
        self._by_place: dict[str, list[CallRecord]] | None = None
        self._asked: Counter[str] | None = None

    @property
    def simulated(self) -> SimulatedMessage:
        row, record, rerun_data = self.row, self.record, self.rerun_data
        path, _, query = record.target.partition("?")
        received, message = record.received, row.message or row.id
        incoming = Incoming(
            *(row.door, received.content_type, received.body, received.headers, record.method, path, query),
            *(
                rerun_data.params,
                rerun_data.facts,
                rerun_data.assigns,
                rerun_data.correlation,
                rerun_data.subflow,
                None,
                record.internal,
            ),
            *(False, rerun_data.scope),
        )
        return SimulatedMessage(
            incoming, row.id, message, seed_of(message), record.attempt, row.version, record.now, record.queued
        )

    def reply(self, call: Call) -> Reply:
        calls = self.record.calls
        if self._by_place is None and self._used < len(calls) and calls[self._used].place == call.place:
            found: CallRecord | None = calls[self._used]
            self._used += 1
        else:
            found = self._out_of_order(call)
        if found is None:
            self.guessed = True
            return STAND_IN
        if found.loss is not None:
            raise found.loss.error(found.error or "")
        if found.answered is None or found.status is None:
            return STAND_IN
        reply = Reply(found.status, found.answered.headers, found.answered.body)
        return STAND_IN if found.recalled and reply == STAND_IN else reply

    def _out_of_order(self, call: Call) -> CallRecord | None:
        """By its place, or else by its address, since its step may have been renamed. The last answer repeats."""
        calls = self.record.calls
        if self._by_place is None or self._asked is None:
            self._by_place, self._asked = {}, Counter(each.place for each in calls[: self._used])
            for each in calls:
                self._by_place.setdefault(each.place, []).append(each)
        if call.place not in self._by_place:
            unasked = (each for each in calls if not self._asked or not self._asked[each.place])
            twin = next((each for each in unasked if (each.method, each.url) == (call.method, call.url)), None)
            if twin is None:
                return None
            self._by_place[call.place] = self._by_place[twin.place]
            self._asked[twin.place] += 1
        tries = self._by_place[call.place]
        self._asked[call.place] += 1
        return tries[min(self._asked[call.place], len(tries)) - 1]

    async def stored(self, key: str) -> Value:
        self.guessed |= key not in self.rerun_data.reads
        return unpack(self.rerun_data.reads[key]) if key in self.rerun_data.reads else None

    async def correlation(self, key: str) -> dict[str, Value] | None:
        return unpack(self.rerun_data.correlation) if self.rerun_data.correlation else None

    def masker(self, rules: MaskRules, also: Iterable[Part] = ()) -> Masker:
        """Hides what the rules name, and whatever the journal hid in this row."""
        masker, record, rerun_data = Masker(rules), self.record, self.rerun_data
        for url in (record.target, *(call.url for call in record.calls)):
            masker.learn_url(url)
        for part in (*parts_of(record), *also, *(call.sent for call in left_behind(rerun_data))):
            masker.learn_headers(part.headers)
            masker.learn_body(part.body, part.content_type)
        for packed in filter(None, (rerun_data.assigns, rerun_data.correlation)):
            masker.learn_value(unpack(packed))
        masker.learn_value(
            {key: unpack(packed) for key, packed in (*rerun_data.reads.items(), *rerun_data.puts.items())}
        )
        masker.learn_value(rerun_data.params)
        for true, hidden in zip(parts_of(record), parts_of(self.masked), strict=True):
            if true != hidden:
                was, shown = ([dict(each.headers), fields_of(each.body, each.content_type)] for each in (true, hidden))
                for difference in differences(was, shown):
                    masker.learn_value(difference.before, masked=True)
        return masker


def _check(row: Row, record: Record) -> None:
    if row.outcome == "queued":
        raise NotRepeatable("it is only the receipt of a queued message")
    if not record.attempt:
        raise NotRepeatable("it was a duplicate, so no step ran")
    for part in parts_of(record):
        if part.size is not None:
            raise NotRepeatable("a body was too large for the journal" if part.digest else "its log_level was minimal")
    if record.rerun_data == b"":
        raise NotRepeatable("its stored values or forks were too large for the journal")
    if (notes := record.notes) is None:
        return
    if notes.calls_left_out:
        raise NotRepeatable("it made more calls than the journal keeps")
    for error in filter(None, (notes.error, notes.fault_error, *notes.swallowed)):
        if error.kind in _NOT_THE_FLOW:
            raise NotRepeatable(_NOT_THE_FLOW[error.kind])
    if notes.error is not None:
        began = any(not place.startswith(FAULT) for place, _, _ in record.steps)
        if notes.error.kind == "unknown" and not any(call.failure for call in record.calls):
            raise NotRepeatable(_NOT_THE_FLOW["changed"])
        if row.door in ("soap", "grpc") and not (began and notes.error.step):
            raise NotRepeatable("its door could not read the message or write the answer")


def left_behind(rerun_data: RerunData) -> list[CallRecord]:
    """Forks and puts, in the form of calls."""
    calls = [
        CallRecord(each.place, FORK, each.target, Part([], each.content_type, each.body), 0.0)
        for each in rerun_data.forks
    ]
    for key, packed in rerun_data.puts.items():
        try:
            part = Part([], "application/json", json.encode(unpack(packed)))
        except MessageError:
            part = Part([], "application/octet-stream", packed)
        calls.append(CallRecord("kv_put", STORE, key, part, 0.0))
    return calls


def sent_by(simulation: Simulation) -> list[CallRecord]:
    return [*map(call_record, simulation.port.exchanges), *left_behind(simulation.rerun_data)]
