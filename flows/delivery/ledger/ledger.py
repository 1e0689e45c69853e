"""One attempt's use of the ledger: which calls go out, which are recalled, and which wait for a person."""

from functools import partial
from hashlib import sha256

from msgspec.structs import replace

from connectors.calls import Call, CallFailed, LostReply, Reply
from flows.delivery.ledger.entries import NOTES, Entry, anew_place, append, needs_a_person, sealed
from flows.delivery.ledger.renames import Orphans
from flows.delivery.store.transaction import LeaseLost, StoreError
from flows.delivery.store.writer import Store
from flows.engine.errors import FlowError
from flows.engine.outline import Outline
from flows.engine.places import FAULT, step_of, without_names

_FINISHED = ("done", "kept", "given")
_MOST_FORMER = 5


class Ledger:
    """`unsettled` are the places that wait for a person; `pending` is not yet on disk."""

    def __init__(
        self, store: Store, message: str, epoch: int, first_write: str | None, earlier: dict[str, Entry]
    ) -> None:
        self._store = store
        self._message, self._epoch, self._first_write = message, epoch, first_write
        self._has_result = False
        self.earlier = earlier
        self._unmet = _finished_writes(earlier) if earlier else None
        self._orphans: Orphans | None = None
        self.written = epoch > 1
        # An intent that rode on the claim is taken back, unless the flow does reach that write.
        self._rode = first_write
        self.pending = [Entry("void", self._rode)] if self._rode else []
        self.unsettled = {place: entry for place, entry in earlier.items() if needs_a_person(entry)}

    def run_on(self, outline: Outline) -> None:
        """Say where this attempt's version can write, if there were earlier attempts."""
        entries = self.earlier.values()
        writes = (entry.place for entry in reversed(entries) if entry.kind not in NOTES)
        self._orphans = Orphans(writes, outline, [entry.outline for entry in entries if entry.outline])

    def leave(self, outline: Outline) -> None:
        """The same for later attempts, once this one has failed."""
        place = "outline " + sha256(" ".join(sorted(outline)).encode()).hexdigest()[:32]
        if place not in self.earlier:
            self.pending.append(Entry("outline", place, outline=outline))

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
        if self._orphans and (entry is None or entry.kind == "read"):
            entry = self._former(self._orphans, place, digest, contract.idempotency) or entry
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
            self.earlier[place] = intent = Entry("intent", place, digest, None, call.contract.idempotency)
            if place == self._first_write:
                self.pending.append(intent)  # The one on the claim has no digest to know it by after a rename.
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

    def first_fork(self, place: str, target: str) -> bool:
        """Only a handler's fork needs an entry, but any fork may carry a write that a new version has moved there."""
        entry, digest = self.earlier.get(place), target.encode()
        if entry is None or entry.kind == "read":
            entry = self._former(self._orphans, place, digest, "none") if self._orphans else None
        if entry is not None and entry.kind in ("intent", "done"):
            raise _parking_error(self._ask(replace(entry, kind="changed")))
        if entry is None and place.startswith(FAULT):
            self.pending.append(Entry("forked", place, digest))
        return entry is None

    async def flush(self) -> None:
        # A fork's entry must commit with the fork itself.
        entries = [entry for entry in self.pending if entry.kind != "forked"]
        if not entries:
            return
        self.pending = [entry for entry in self.pending if entry.kind == "forked"]
        self._has_result, self.written = False, True
        try:
            await self._store.submit(append, (self._message, self._epoch, sealed(entries)))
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
        while entry is None and places:
            if old := self.earlier.get(places.pop()):
                entry = self._move(old, place)
        return entry

    def _move(self, old: Entry, place: str) -> Entry:
        del self.earlier[old.place]
        entry = self.earlier[place] = replace(old, place=place, former=old.former or (old.place,))
        self.pending += [Entry("void", old.place), entry]
        return entry

    def _former(self, orphans: Orphans, place: str, digest: bytes, idempotency: str) -> Entry | None:
        """The entry of a step that is gone, if this is plainly its write. If it only may be, a person must say."""
        suspects = [self.earlier[each] for each in orphans.like(place) if each in self.earlier]
        if twin := next((each for each in suspects if each.digest == digest and each.kind != "intent"), None):
            return self._move(replace(twin, kind="kept") if twin.kind == "forked" else twin, place)
        if idempotency == "inherent":
            suspects = [each for each in suspects if (each.kind, each.idempotency) != ("intent", "inherent")]
        if not suspects or anew_place(place) in self.earlier:
            return None
        # One question at a time, or two branches could both be taken for the same write.
        question = next((each for each in self.unsettled.values() if each.kind == "renamed"), None)
        if question is None:
            reply = suspects[0].reply if len(suspects) == 1 else None
            former = tuple(each.place for each in suspects[:_MOST_FORMER])
            question = self._ask(Entry("renamed", place, digest, reply, former=former))
        raise _parking_error(question)

    def _ask(self, question: Entry) -> Entry:
        self.unsettled[question.place] = question
        self.pending.append(question)
        return question

    def _reply_needed(self, kept: Entry) -> FlowError:
        error = _parking_error(self.unsettled.get(kept.place) or self._ask(replace(kept, kind="asked")))
        error.step = None  # It is the error of the step that reads.
        return error

    def _recall_write(self, entry: Entry, call: Call, digest: bytes) -> Reply | None:
        same = entry.digest == digest
        if entry.kind in ("kept", "given") or (entry.kind == "done" and (same or call.place.startswith(FAULT))):
            # A handler's write happens once for a message, although each failure would word it differently.
            return entry.reply or LostReply(200, [], b"", partial(self._reply_needed, entry))
        if entry.kind == "forked":
            return None
        if entry.kind == "intent" and entry.idempotency != "none":
            # A repeat is safe only under the promise that the first sending was made with.
            promised = entry.idempotency == call.contract.idempotency
            if promised and (same or entry.idempotency == "inherent"):
                return None
        if not needs_a_person(entry):
            entry = self._ask(replace(entry, kind="changed"))
        raise _parking_error(entry)


def _finished_writes(entries: dict[str, Entry]) -> dict[tuple[str, bytes], list[str]]:
    places: dict[tuple[str, bytes], list[str]] = {}
    for entry in entries.values():
        if entry.kind in _FINISHED:
            places.setdefault((without_names(entry.place), entry.digest), []).append(entry.place)
    return places


def _parking_error(entry: Entry) -> FlowError:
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
    elif entry.kind == "asked":
        text = (
            f"the write of `{entry.place}` has arrived, but its reply was lost, and the flow reads it; get it from "
            "the far end, and give it with `farend dead_letters resolve ID --reply FILE` or in the admin"
        )
        error = FlowError("reply", text, status=409, parks=True)
    else:
        text = f"a write of step `{step}` may have taken effect, and its `idempotency` is none, so it is not repeated"
        error = FlowError("unknown", text, status=409, outcome="unknown", parks=True)
    error.step = step
    return error


def unavailable(cause: Exception) -> FlowError:
    """Stops the flow, whatever its `on_error` says, when the database cannot back the next step."""
    text = "another node has taken this message over" if isinstance(cause, LeaseLost) else "the database is unavailable"
    return FlowError("unavailable", text, status=503, retryable=True, parks=True)
