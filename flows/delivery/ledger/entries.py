"""The ledger as it is stored: a list that only grows.

Each entry is about one place in the flow, and the latest about a place counts.
"""

from typing import Literal

from msgspec import Struct, msgpack

from connectors.calls import Reply
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.transaction import LeaseLost
from flows.engine.outline import Outline
from flows.engine.places import FAULT, without_numbers
from flows.models import Effect, Message
from tenants.crypto import seal, unseal

# intent:  the write may have gone out, and we know no more.
# changed: a later attempt wanted to send something else than this.
# renamed: a later attempt wanted to send what may be one of the `former` writes, whose steps are gone.
# kept:    a person said that it stands, whatever a later attempt would send.
# asked:   it is kept and has no reply, and the flow wanted to read one.
# given:   it is kept, with a reply that a person gave.
# void:    it definitely did not happen, or a person said to send it again.
# anew:    a person said that this step sends, whatever steps that are gone have sent.
# outline: where a version that ran could write.
Kind = Literal[
    "read", "intent", "done", "changed", "renamed", "kept", "asked", "given", "void", "forked", "anew", "outline"
]
NOTES = ("read", "anew", "outline")


class Entry(Struct, array_like=True, gc=False):
    kind: Kind
    place: str
    digest: bytes = b""
    reply: Reply | None = None
    idempotency: str = ""
    former: tuple[str, ...] = ()
    outline: Outline | None = None


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Entry]).decode


def sealed(entries: list[Entry]) -> bytes:
    return seal(_encode(entries))


def load_entries(message_id: str) -> dict[str, Entry]:
    """The entries in force, latest first. A read is in force only if it came before a write that may have happened."""
    first = Message.objects.filter(id=message_id).values_list("first_write", flat=True).first()
    latest = {first: Entry("intent", first, idempotency="none")} if first else {}
    for blob in Effect.objects.filter(message=message_id).order_by("pk").values_list("entries", flat=True):
        for entry in _decode(unseal(blob)):
            if entry.kind in ("read", "intent"):
                latest.pop(entry.place, None)
            latest[entry.place] = entry
    entries = [entry for entry in latest.values() if entry.kind != "void"]
    in_force, written = {}, set()
    for entry in reversed(entries):
        # What a handler wrote does not rest on the main sequence's reads, which must be free to change.
        sequence = entry.place.startswith(FAULT)
        if entry.kind not in (*NOTES, "forked"):
            written.add(sequence)
        if entry.kind != "read" or sequence in written:
            in_force[entry.place] = entry
    return in_force


def needs_a_person(entry: Entry) -> bool:
    return entry.kind in ("changed", "renamed", "asked") or (entry.kind == "intent" and entry.idempotency == "none")


def keeping(doubt: Entry) -> list[Entry]:
    """What a person's "it arrived" adds."""
    kept = Entry("kept", doubt.place, doubt.digest, doubt.reply, former=doubt.former)
    # Of several former writes, nobody has said which this one is.
    return [Entry("void", doubt.former[0]), kept] if doubt.kind == "renamed" and len(doubt.former) == 1 else [kept]


def sending_again(doubt: Entry) -> list[Entry]:
    """What a person's "send it again" adds. A write that only lacks its reply is not in doubt, and stands."""
    if doubt.kind == "asked":
        return keeping(doubt)
    void = Entry("void", doubt.place)
    return [void, Entry("anew", anew_place(doubt.place))] if doubt.kind == "renamed" else [void]


def anew_place(place: str) -> str:
    return f"anew {without_numbers(place)}"


def append(session: Session, appends: list[tuple[str, int, bytes]]) -> None:
    rows = [(position, *each) for position, each in enumerate(appends)]
    if session.change(sql.ADD_EFFECTS, rows) != len(rows):
        raise LeaseLost
