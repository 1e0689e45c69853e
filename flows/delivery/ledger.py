"""What the attempts of one message did, so that no later attempt sends a write twice.

The ledger is a list that only grows. Each entry is about one place in the flow, and the latest about a place counts.
"""

from typing import Literal

from msgspec import Struct, msgpack

from connectors.calls import STAND_IN, Call, CallFailed, Reply
from flows.delivery import sql
from flows.delivery.claims import Claim
from flows.delivery.store import LeaseLost, Store, StoreError
from flows.engine.errors import FlowError
from flows.engine.places import FAULT, step_of, without_names
from flows.models import Effect, Message
from tenants.crypto import seal, unseal

# intent:  the write may have gone out, and we know no more.
# changed: a later attempt wanted to send something else than this.
# kept:    a person said that it stands, whatever a later attempt would send.
# void:    it definitely did not happen, or a person said to send it again.
Kind = Literal["read", "intent", "done", "changed", "kept", "void", "forked"]


class Entry(Struct, array_like=True, gc=False):
    kind: Kind
    place: str
    digest: bytes = b""
    reply: Reply | None = None
    idempotency: str = ""


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Entry]).decode


def sealed(entries: list[Entry]) -> bytes:
    return seal(_encode(entries))


def load_entries(message_id: str) -> dict[str, Entry]:
    """The entries in force, by place. A read is in force only if it came before a write that may have happened."""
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
        if entry.kind not in ("read", "forked"):
            written.add(sequence)
        if entry.kind != "read" or sequence in written:
            in_force[entry.place] = entry
    return in_force


def needs_a_person(entry: Entry) -> bool:
    return entry.kind == "changed" or (entry.kind == "intent" and entry.idempotency == "none")


def append(session: sql.Session, appends: list[tuple[str, int, bytes]]) -> None:
    rows = [(position, *each) for position, each in enumerate(appends)]
    if session.change(sql.ADD_EFFECTS, rows) != len(rows):
        raise LeaseLost


class Ledger:
    """One attempt's view. `unsettled` are the places that wait for a person; `pending` is not yet on disk."""

    __slots__ = ("_claim", "_has_result", "_rode", "_store", "_unmet", "earlier", "pending", "unsettled", "written")

    def __init__(self, store: Store, claim: Claim, earlier: dict[str, Entry]) -> None:
        self._store = store
        self._claim = claim
        self._has_result = False
        self.earlier = earlier
        self._unmet = _finished_writes(earlier) if earlier else None
        self.written = claim.epoch > 1
        # An intent that rode on the claim is taken back, unless the flow does reach that write.
        self._rode = claim.first_write
        self.pending = [Entry("void", self._rode)] if self._rode else []
        self.unsettled = {place: entry for place, entry in earlier.items() if needs_a_person(entry)}

    async def begin(self, call: Call, digest: bytes) -> Reply | None:
        place, contract = call.place, call.contract
        entry = self.earlier.get(place)
        if not contract.writes:
            recalled = self.recall_read(place, digest)
            if recalled is None and self._has_result:
                # A crash during a slow read must not leave a finished write in doubt.
                await self.flush()
            return recalled
        if self._unmet:
            entry = self._meet(self._unmet, place, digest)
        if entry is not None and entry.kind != "read" and (recalled := self._recall_write(entry, call, digest)):
            return recalled
        intent = Entry("intent", place, digest, None, contract.idempotency)
        if place == self._rode:
            self._rode, self.pending, self.unsettled[place] = None, [], intent
            return None
        self.pending.append(intent)
        try:
            await self.flush()
        except BaseException:
            # The intent may be on disk all the same, but nothing was sent.
            self.pending.append(entry or Entry("void", place))
            raise
        if contract.idempotency == "none":
            self.unsettled[place] = intent
        return None

    def succeeded(self, call: Call, digest: bytes, reply: Reply) -> None:
        if call.contract.writes:
            self.unsettled.pop(call.place, None)
            self.pending.append(Entry("done", call.place, digest, reply))
            self._has_result = True
        else:
            self.note_read(call.place, digest, reply)

    def failed(self, call: Call, digest: bytes, failed: CallFailed) -> None:
        place = call.place
        if not call.contract.writes:
            return
        if failed.in_doubt:
            self.earlier[place] = Entry("intent", place, digest, None, call.contract.idempotency)
        # "Try later" says nothing about an earlier sending whose answer was lost.
        elif place not in self.earlier or (failed.failure == "fatal" and failed.reply is not None):
            self.earlier.pop(place, None)
            self.unsettled.pop(place, None)
            self.pending.append(Entry("void", place))
            self._has_result = True

    def recall_read(self, place: str, digest: bytes) -> Reply | None:
        entry = self.earlier.get(place)
        return entry.reply if entry is not None and entry.kind == "read" and entry.digest == digest else None

    def note_read(self, place: str, digest: bytes, reply: Reply) -> None:
        self.pending.append(Entry("read", place, digest, reply))

    def first_fork(self, place: str) -> bool:
        if place in self.earlier:
            return False
        self.pending.append(Entry("forked", place))
        return True

    async def flush(self) -> None:
        # A fork's entry must commit with the fork itself.
        entries = [entry for entry in self.pending if entry.kind != "forked"]
        if not entries:
            return
        self.pending = [entry for entry in self.pending if entry.kind == "forked"]
        self._has_result, self.written = False, True
        try:
            await self._store.submit(append, (self._claim.message, self._claim.epoch, sealed(entries)))
        except (StoreError, LeaseLost) as error:
            # Only results: an intent that is written late could hide the result that followed it.
            self.pending[:0] = [entry for entry in entries if entry.kind != "intent"]
            raise unavailable(error) from error

    def blocker(self) -> FlowError | None:
        """Why this message may not run until a person has decided."""
        return next(map(_parking_error, self.unsettled.values()), None)

    def _meet(self, unmet: dict[tuple[str, bytes], list[str]], place: str, digest: bytes) -> Entry | None:
        """The entry of this place, or else that of the very same write under a name that a new version has changed."""
        entry = self.earlier.get(place)
        places = unmet.get((without_names(place), entry.digest if entry else digest), [])
        if place in places:
            places.remove(place)
        elif entry is None and places:
            old = self.earlier.pop(places.pop())
            entry = self.earlier[place] = Entry(old.kind, place, old.digest, old.reply)
            self.pending += [Entry("void", old.place), entry]
        return entry

    def _recall_write(self, entry: Entry, call: Call, digest: bytes) -> Reply | None:
        same = entry.digest == digest
        if entry.kind == "kept" or (entry.kind == "done" and (same or call.place.startswith(FAULT))):
            # A handler's write happens once for a message, although each failure would word it differently.
            return entry.reply or STAND_IN
        if entry.kind == "forked":
            return None
        if entry.kind == "intent" and entry.idempotency != "none":
            # A repeat is safe only under the promise that the first sending was made with.
            promised = entry.idempotency == call.contract.idempotency
            if promised and (same or entry.idempotency == "inherent"):
                return None
        if not needs_a_person(entry):
            entry = Entry("changed", entry.place, entry.digest, entry.reply)
            self.pending.append(entry)
        self.unsettled[entry.place] = entry
        raise _parking_error(entry)


def _finished_writes(entries: dict[str, Entry]) -> dict[tuple[str, bytes], list[str]]:
    places: dict[tuple[str, bytes], list[str]] = {}
    for entry in entries.values():
        if entry.kind in ("done", "kept"):
            places.setdefault((without_names(entry.place), entry.digest), []).append(entry.place)
    return places


def _parking_error(entry: Entry) -> FlowError:
    step = step_of(entry.place)
    if entry.kind == "changed":
        text = f"step `{step}` has already sent this message's write, and would now send a different one"
        error = FlowError("changed", text, status=409, parks=True)
    else:
        text = f"a write of step `{step}` may have taken effect, and its `idempotency` is none, so it is not repeated"
        error = FlowError("unknown", text, status=409, outcome="unknown", parks=True)
    error.step = step
    return error


def unavailable(cause: Exception) -> FlowError:
    """Stops the flow, whatever its `on_error` says, when the database cannot back the next step."""
    text = "another node has taken this message over" if isinstance(cause, LeaseLost) else "the database is unavailable"
    return FlowError("unavailable", text, status=503, retryable=True, parks=True)
