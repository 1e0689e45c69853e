"""The ledger as it is stored: a list that only grows.

Each entry is about one place in the flow, and the latest about a place counts.
"""

from collections.abc import Sequence
from secrets import token_hex
from typing import Literal

from msgspec import Struct, msgpack
from msgspec.structs import replace

from connectors.calls import Decided, Reply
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
# expired: it is keyed and in doubt, and the far end may have forgotten its key.
# undone:  it is finished, but the `former` writes of the fault sequence went to its far end afterwards.
# kept:    a person said that it stands, whatever a later attempt would send.
# asked:   it is kept and has no reply, and the flow wanted to read one; or its reply repeated a credential.
# given:   it is kept, with a reply that a person gave.
# void:    it definitely did not happen, or a person said to send it again.
# anew:    a person said that this step sends, whatever steps that are gone have sent.
# rekeyed: this write was undone, so its idempotency key now ends in `digest`.
# outline: where a version that ran could write.
Kind = Literal[
    "read", "intent", "done", "changed", "renamed", "expired", "undone", "kept", "asked", "given", "void", "forked",
    "anew", "rekeyed", "outline",
]  # fmt: skip
NOTES = ("read", "anew", "rekeyed", "outline")
# In place of an intent's `idempotency`: it is unsafe to repeat, but its `on_unknown` can look it up.
CHECKED = "checked"
FINISHED = ("done", "kept", "given")
_QUESTIONS = ("changed", "renamed", "expired", "undone", "asked")


class Entry(Struct, array_like=True, gc=False):
    """`far_ends` are those that it writes to, or None if they are not known. `since` is when doubt about it began."""

    kind: Kind
    place: str
    digest: bytes = b""
    reply: Reply | None = None
    idempotency: str = ""
    former: tuple[str, ...] = ()
    outline: Outline | None = None
    far_ends: tuple[str, ...] | None = None
    since: float = 0.0
    decided: Decided | None = None


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Entry]).decode


def sealed(entries: list[Entry]) -> bytes:
    return seal(_encode(entries))


def load_history(message_id: str) -> list[Entry]:
    first = Message.objects.filter(id=message_id).values_list("first_write", flat=True).first()
    blobs = Effect.objects.filter(message=message_id).order_by("pk").values_list("entries", flat=True)
    history = [Entry("intent", first, idempotency="none")] if first else []
    return history + [entry for blob in blobs for entry in _decode(unseal(blob))]


def load_entries(message_id: str) -> dict[str, Entry]:
    return in_force(load_history(message_id))


def load_ledgers(messages: Sequence[Message]) -> dict[str, dict[str, Entry]]:
    """The entries of many, by their ids, in one query. Replies may be large, and are left out."""
    histories = {
        each.id: [Entry("intent", each.first_write, idempotency="none")] if each.first_write else []
        for each in messages
    }
    blobs = Effect.objects.filter(message__in=histories).order_by("pk").values_list("message", "entries")
    for message, blob in blobs.iterator(100):
        histories[message] += [replace(entry, reply=None) for entry in _decode(unseal(blob))]
    return {message: in_force(history) for message, history in histories.items()}


def in_force(history: list[Entry]) -> dict[str, Entry]:
    """Latest first. A read is in force only if it came before a write that may have happened."""
    latest: dict[str, Entry] = {}
    for entry in history:
        if entry.kind in ("read", "intent"):
            latest.pop(entry.place, None)
        latest[entry.place] = entry
    found, written = {}, set()
    for entry in reversed(latest.values()):
        # What a handler wrote does not rest on the main sequence's reads, which must be free to change.
        sequence = entry.place.startswith(FAULT)
        if entry.kind not in (*NOTES, "forked", "void"):
            written.add(sequence)
        if entry.kind != "void" and (entry.kind != "read" or sequence in written):
            found[entry.place] = entry
    return found


def perhaps_undone(history: list[Entry]) -> list[Entry]:
    """A question about each finished write whose far end the fault sequence has written to since."""
    seen: set[str] = set()
    handlers: list[Entry] = []
    questions = []
    for entry in reversed(_backdated(history)):
        if entry.place in seen:
            continue
        seen.add(entry.place)
        if entry.place.startswith(FAULT):
            handlers += [entry] * (entry.kind not in (*NOTES, "void"))
        elif entry.kind in FINISHED and (former := [each.place for each in handlers if _may_meet(each, entry)]):
            questions.append(replace(entry, kind="undone", former=tuple(reversed(former))))
    return questions[::-1]


def handled_since(history: list[Entry], doubt: Entry) -> tuple[str, ...]:
    """Where the fault sequence has written to this write's far end, since its first sending that is still in doubt."""
    since: dict[str, Entry] | None = None
    for entry in history:
        if entry.place == doubt.place:
            since = (since or {}) if entry.kind == "intent" else None
        elif since is not None and entry.place.startswith(FAULT):
            since[entry.place] = entry
    handlers = (since or {}).values()
    return tuple(each.place for each in handlers if each.kind not in (*NOTES, "void") and _may_meet(each, doubt))


def _backdated(history: list[Entry]) -> list[Entry]:
    """A write whose reply was withheld was finished when it was made, not when a person went on after it."""
    entries: list[Entry] = []
    withheld: dict[str, int] = {}
    for entry in history:
        index = withheld.pop(entry.place, None)
        if index is not None and entry.kind in FINISHED:
            entries[index] = entry
            continue
        if entry.kind == "asked" and entry.decided is None and entry.far_ends:
            withheld[entry.place] = len(entries)
        entries.append(entry)
    return entries


def _may_meet(one: Entry, other: Entry) -> bool:
    if one.far_ends is None or other.far_ends is None:
        return one.far_ends != ()
    return not set(one.far_ends).isdisjoint(other.far_ends)


def needs_a_person(entry: Entry) -> bool:
    return entry.kind in _QUESTIONS or (entry.kind == "intent" and entry.idempotency == "none")


def keeping(doubt: Entry, decided: Decided) -> list[Entry]:
    """What a person's "it arrived" adds."""
    kept = replace(doubt, kind="kept", idempotency="", decided=doubt.decided or decided)
    if doubt.kind == "undone":
        return [replace(kept, former=())]
    # Of several former writes, nobody has said which this one is.
    return [Entry("void", doubt.former[0]), kept] if doubt.kind == "renamed" and len(doubt.former) == 1 else [kept]


def sending_again(doubt: Entry) -> list[Entry]:
    """What a person's "send it again" adds. A write that only lacks its reply is not in doubt, and stands."""
    if doubt.kind == "asked":
        return [replace(doubt, kind="kept")]
    if doubt.kind == "undone":
        # With its old key the far end would only repeat its answer. And what undid it must be able to do so again.
        suffix = f"-{token_hex(4)}".encode()
        places = (doubt.place, *doubt.former)
        return [each for place in places for each in (Entry("void", place), Entry("rekeyed", key_place(place), suffix))]
    void = Entry("void", doubt.place)
    return [void, Entry("anew", anew_place(doubt.place))] if doubt.kind == "renamed" else [void]


def anew_place(place: str) -> str:
    return f"anew {without_numbers(place)}"


def key_place(place: str) -> str:
    return f"key/{place}#"


def append(session: Session, appends: list[tuple[str, int, bytes]]) -> None:
    rows = [(position, *each) for position, each in enumerate(appends)]
    if session.change(sql.ADD_EFFECTS, rows) != len(rows):
        raise LeaseLost
