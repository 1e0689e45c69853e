"""The detail of a journal row, as it is stored.

Structs are stored as arrays: add fields only at the end, with a default, so that older rows still open.
"""

from collections.abc import Iterator

import zstandard
from msgspec import Struct, msgpack

from connectors.calls import Decided, HeaderPairs
from connectors.wire import Loss
from tenants.crypto import seal, unseal


class Part(Struct, array_like=True, gc=False):
    """Headers and a body. `size` is set only if `body` is cut or left out, and `digest` (SHA-256) if it is cut."""

    headers: HeaderPairs
    content_type: str
    body: bytes
    size: int | None = None
    digest: str | None = None


class CallRecord(Struct, array_like=True, gc=False):
    """One request to a far end. `recalled` marks one that was not sent, because the ledger held its result."""

    place: str
    method: str
    url: str
    sent: Part
    seconds: float
    status: int | None = None
    answered: Part | None = None
    failure: str | None = None
    error: str | None = None
    recalled: bool = False
    loss: Loss | None = None
    decided: Decided | None = None


class ErrorRecord(Struct, array_like=True, gc=False):
    kind: str
    message: str
    step: str | None
    line: int | None
    failures: list[str]


class Notes(Struct, array_like=True, gc=False):
    """What few rows have. `assigns` is a JSON object; each state is a place, the message and the assigns as JSON."""

    error: ErrorRecord | None = None
    fault_error: ErrorRecord | None = None
    swallowed: list[ErrorRecord] = []
    logs: list[tuple[str, str]] = []
    assigns: str | None = None
    states: list[tuple[str, Part, str]] = []
    calls_left_out: int = 0


class Forked(Struct, array_like=True, gc=False):
    """A message handed to the queue. `target` is a subflow, or else a flow."""

    place: str
    target: str
    content_type: str
    body: bytes


class RerunData(Struct, array_like=True, gc=False):
    """What a rerun needs beyond the message and the calls. Few rows have any of it. It is stored encrypted.

    The first six are as in Incoming. `reads` and `puts` are the key-value store's, packed, by key.
    """

    params: dict[str, str] = {}
    facts: dict[str, str | int] | None = None
    assigns: bytes | None = None
    correlation: bytes | None = None
    subflow: str | None = None
    scope: bytes | None = None
    reads: dict[str, bytes] = {}
    puts: dict[str, bytes] = {}
    forks: list[Forked] = []

    def sealed(self, limit: int) -> bytes:
        """Empty if it is larger than `limit`."""
        encoded = encode_record(self)
        return seal(encoded) if len(encoded) <= limit else b""


class Record(Struct, array_like=True, gc=False):
    """`steps` holds a place, seconds and a state for each step.

    `previous` is the earlier attempt, `original` the delivery whose answer was replayed. `now` is what now() gave.
    `unmasked` is this record before masking, encrypted; it is kept where masking changed a row and nothing was cut.
    `internal` is as in Incoming. `rerun_data` is a sealed RerunData, or empty where that was too large to keep.
    `queued` marks an attempt that a worker made.
    """

    method: str
    target: str
    received: Part
    calls: list[CallRecord]
    answer: Part | None
    steps: list[tuple[str, float, str]]
    attempt: int
    now: float
    notes: Notes | None = None
    previous: str | None = None
    original: str | None = None
    unmasked: bytes | None = None
    internal: bool = False
    rerun_data: bytes | None = None
    queued: bool = False


def parts_of(record: Record) -> Iterator[Part]:
    yield record.received
    if record.answer is not None:
        yield record.answer
    for call in record.calls:
        yield call.sent
        if call.answered is not None:
            yield call.answered


encode_record = msgpack.Encoder().encode
_decode = msgpack.Decoder(Record).decode
_decode_rerun_data = msgpack.Decoder(RerunData).decode


def compressed(encoded: bytes) -> bytes:
    """For a large record, which often holds one body twice. Syncing it whole would cost more than this."""
    return zstandard.compress(encoded, 1)


def decode_record(stored: bytes | memoryview) -> Record:
    return _decode(zstandard.decompress(stored) if stored[:4] == zstandard.FRAME_HEADER else stored)


def stored_rerun_data(sealed: bytes) -> RerunData:
    return _decode_rerun_data(unseal(sealed))
