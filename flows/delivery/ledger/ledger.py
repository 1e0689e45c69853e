"""One attempt's use of the ledger: which calls go out, which are recalled, and which wait for a person."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from time import monotonic

from django.conf import settings
from msgspec import Struct
from msgspec.structs import replace

from connectors.calls import Call, CallFailed, Decided, Echoed, LostReply, Reply
from connectors.deadlines import Watchdog
from flows.delivery.ids import time_of
from flows.delivery.ledger.entries import (
    CHECKED,
    FINISHED,
    NOTES,
    Entry,
    anew_place,
    append,
    handled_since,
    in_force,
    key_place,
    needs_a_person,
    perhaps_undone,
    sealed,
)
from flows.delivery.ledger.questions import MOST_FORMER, blocker_of, parking_error
from flows.delivery.ledger.renames import Orphans
from flows.delivery.store.transaction import LeaseLost, StoreError
from flows.delivery.store.writer import Store
from flows.engine.errors import CheckFirst, FlowError, Postponed
from flows.engine.outline import Outline
from flows.engine.places import FAULT, without_names
from flows.language.steps import CHECK

_AT_ONCE = 0.01


class Ledger:
    """`unsettled` are the places that wait for a person; `pending` is not yet on disk; `intents` are under way."""

    def __init__(
        self,
        store: Store | None,
        watchdog: Watchdog,
        message: str,
        epoch: int,
        history: list[Entry],
        may_start_over: bool = False,
    ) -> None:
        """With no `store`, nothing outlasts the attempt."""
        self._store, self._watchdog = store, watchdog
        self._message, self._epoch = message, epoch
        self._has_result = False
        self._flushing: asyncio.Task[None] | None = None
        self._orphans: Orphans | None = None
        self._past = history
        self._history = list(history) if may_start_over else None
        # The writes that the steps have passed, and those of them that came out differently after starting over.
        self._passed: set[str] = set()
        self._stale: list[Entry] | None = None
        self.deadline, self._at_once = 0.0, monotonic() + _AT_ONCE
        # The place whose intent is on disk ahead of its write, and the unsafe write that came first and at once.
        self._expected: str | None = None
        self.began_with: str | None = None
        self._surely_ours_until = 0.0
        # The places whose intents are on their way to the disk.
        self._recording: set[str] = set()
        self.written, self.has_flushed = epoch > 1, False
        self.pending: list[Entry] = []
        self.intents: dict[str, Entry] = {}
        self.earlier = earlier = in_force(history) if history else {}
        self._unmet = _finished_writes(earlier) if earlier else None
        self.unsettled = {place: entry for place, entry in reversed(earlier.items()) if needs_a_person(entry)}
        if earlier and not self.unsettled:
            for question in perhaps_undone(history):
                self._ask(question)

    def expect(self, place: str, claimed: float) -> None:
        """The claim has brought this write's intent. Unless the write comes first and at once, that is taken back."""
        self._expected, self.deadline = place, self._at_once
        # After a pause another node may have the message, and only a commit would tell.
        self._surely_ours_until = claimed + settings.FAREND_LEASE / 2
        self._watchdog.watch(self)

    def _give_up_expecting(self) -> None:
        if self._expected is not None:
            self.pending.insert(0, Entry("void", self._expected))
            self._expected, self._has_result = None, True

    async def record(self, intent: Entry) -> None:
        """Returns once a crash would leave this write in doubt."""
        is_first = intent.idempotency == "none" and not (self.pending or self.has_flushed or self.began_with)
        if is_first and monotonic() < self._at_once and not intent.place.startswith(FAULT):
            self.began_with = intent.place
        if is_first and intent.place == self._expected and monotonic() < self._surely_ours_until:
            self._expected = None
            self.pending.append(intent)  # It says more than the claim does, should the attempt fail.
        else:
            self._give_up_expecting()
            self.pending.append(intent)
            self._recording.add(intent.place)
            try:
                await self.flush()
            finally:
                self._recording.discard(intent.place)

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

    async def recall(self, call: Call, digest: bytes) -> Reply | None:
        place, contract = call.place, call.contract
        if not contract.writes:
            recalled = self.recall_read(place, digest)
            if recalled is None and self._has_result:
                await self.flush()
            return recalled
        if CHECK in place:
            raise FlowError("check", "a check may only read")
        entry = self._meet(self._unmet, place, digest) if self._unmet else self.earlier.get(place)
        if self._orphans and (entry is None or entry.kind == "read"):
            entry = self._former(self._orphans, place, digest, contract.idempotency) or entry
        return None if entry is None or entry.kind == "read" else self._recall_write(entry, call, digest)

    def intent(self, call: Call, digest: bytes) -> "_Intent":
        before = self.earlier.get(call.place) if self.doubts(call.place) else None
        entry = Entry("intent", call.place, digest, None, _promise(call), far_ends=(call.far_end,))
        entry.since = self._doubted_since(before) if before else time.time()
        return _Intent(self, entry, before or Entry("void", call.place))

    def doubts(self, place: str) -> bool:
        return place in self.earlier and self.earlier[place].kind == "intent"

    def key_suffix(self, place: str) -> str:
        entry = self.earlier.get(key_place(place))
        return entry.digest.decode() if entry else ""

    def decision_on(self, place: str) -> Decided | None:
        return self.earlier[place].decided

    def succeeded(self, call: Call, digest: bytes, reply: Reply) -> None:
        if call.contract.writes:
            if self._history is not None:
                self._passed.add(call.place)
            result = Entry("done", call.place, digest, reply, far_ends=(call.far_end,))
            # The far end may only have repeated its answer to the first sending, which came before a refund.
            repeats = call.contract.idempotency == "keyed" and self.doubts(call.place)
            if repeats and not call.place.startswith(FAULT) and (former := handled_since(self._past, result)):
                self._note_result(question := replace(result, kind="undone", former=former))
                self.unsettled[call.place] = question
                raise parking_error(question)
            self._note_result(result)
        else:
            self.note_read(call.place, digest, reply)

    def failed(self, call: Call, digest: bytes, failed: CallFailed) -> None:
        """No refusal ends the doubt about an earlier sending."""
        if isinstance(failed, Echoed) and call.contract.writes:
            self._withheld(call, digest, failed)
            return
        intent = self.intents.pop(call.place, None)
        if intent is not None and failed.in_doubt:
            if intent.idempotency == CHECKED:
                intent = replace(intent, since=time.time())  # Its pause runs from now.
                self.pending.append(intent)
            self.earlier[call.place] = intent
        elif intent is not None and not self.doubts(call.place):
            self._note_result(Entry("void", call.place))

    def _withheld(self, call: Call, digest: bytes, echoed: Echoed) -> None:
        """The write is finished. If the flow goes on, later attempts must meet the same error. If not, a person may."""
        if call.contract.swallows:
            masked = echoed.reply
            self.succeeded(call, digest, Reply(masked.status, [*masked.headers, Echoed.MARK], masked.body))
        else:
            question = Entry("asked", call.place, digest, far_ends=(call.far_end,))
            self._note_result(question)
            self.unsettled[call.place], echoed.parks = question, True

    def _note_result(self, result: Entry) -> None:
        """It goes to disk with the next intent or the commit. If neither comes at once, a crash must not lose it."""
        for entries in (self.unsettled, self.earlier, self.intents):
            entries.pop(result.place, None)
        self.pending.append(result)
        self._has_result = True
        if self._store is not None:
            self._watchdog.watch(self)

    def expire(self) -> None:
        async def flush_after(earlier: asyncio.Task[None] | None) -> None:
            if earlier is not None:
                await earlier
            # The results stay pending, and the next write or the commit meets the same trouble.
            with suppress(FlowError):
                await self.flush()

        self._give_up_expecting()
        if self._has_result:
            self._flushing = asyncio.create_task(flush_after(self._flushing))

    async def close(self) -> None:
        """Afterwards all that is not on disk is `pending`."""
        self._watchdog.release(self)
        self._give_up_expecting()
        if self._flushing is not None:
            await self._flushing

    def awaiting_check(self) -> list[Entry]:
        entries = (*self.earlier.values(), *self.intents.values())
        return [entry for entry in entries if entry.kind == "intent" and entry.idempotency == CHECKED]

    def give_up_checks(self) -> None:
        """A person must decide about those writes after all."""
        for entry in self.awaiting_check():
            self.intents.pop(entry.place, None)
            self.earlier[entry.place] = self._ask(replace(entry, idempotency="none"))

    def looked_up(self, place: str, found: Reply | None, by: str) -> None:
        result = Entry("void", place)
        if found is not None:
            decided = Decided(by, time.time(), gave_reply=True)
            result = replace(self.earlier[place], kind="done", reply=found, decided=decided)
        self._note_result(result)
        if found is not None:
            self.earlier[place] = result

    def recall_read(self, place: str, digest: bytes) -> Reply | None:
        entry = self.earlier.get(place)
        return entry.reply if entry is not None and entry.kind == "read" and entry.digest == digest else None

    def note_read(self, place: str, digest: bytes, reply: Reply) -> None:
        if CHECK not in place:  # A later check must ask afresh.
            self.pending.append(Entry("read", place, digest, reply))

    def first_fork(self, place: str, target: str, far_ends: Callable[[], tuple[str, ...] | None]) -> bool:
        """Only a handler's fork needs an entry, but any fork may carry a write that a new version has moved there."""
        entry, digest = self.earlier.get(place), target.encode()
        if entry is None or entry.kind == "read":
            entry = self._former(self._orphans, place, digest, "none") if self._orphans else None
        if entry is not None and entry.kind in ("intent", "done"):
            raise parking_error(self._ask(replace(entry, kind="changed")))
        if entry is None and place.startswith(FAULT):
            self.pending.append(Entry("forked", place, digest, far_ends=far_ends()))
        return entry is None

    async def flush(self) -> None:
        # A fork's entry must commit with the fork itself.
        entries = [entry for entry in self.pending if entry.kind != "forked"]
        if not entries:
            return
        self.pending = [entry for entry in self.pending if entry.kind == "forked"]
        self._has_result, self.written, self.has_flushed = False, True, True
        if self._history is not None:
            self._history += entries
        if self._store is None:
            return
        try:
            await self._store.submit(append, (self._message, self._epoch, sealed(entries)))
        except (StoreError, LeaseLost) as error:
            # Only results: an intent that is written late could hide the result that followed it.
            # Nor a void that an intent has followed: written late, it would end the doubt about that sending.
            self.pending[:0] = [
                entry
                for entry in entries
                if entry.kind != "intent" and not (entry.kind == "void" and entry.place in self._recording)
            ]
            raise unavailable(error) from error

    async def start_over(self) -> None:
        """The steps run again within this attempt. All that they have done so far is `earlier` now."""
        if blocker := self.blocker():
            raise blocker
        await self.flush()
        self.earlier, self._stale = in_force(self._history or []), []

    def insist(self) -> None:
        """The value that made the steps start over is being updated, so no write may rest on its old state."""
        stale, self._stale = self._stale, None
        if stale:
            raise blocker_of([self._ask(replace(entry, kind="changed")) for entry in stale])

    def blocker(self) -> FlowError | None:
        """Why this message may not run until a person has decided."""
        return blocker_of(list(self.unsettled.values())) if self.unsettled else None

    def _doubted_since(self, intent: Entry) -> float:
        return intent.since or time_of(self._message)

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
            former = tuple(each.place for each in suspects[:MOST_FORMER])
            question = self._ask(Entry("renamed", place, digest, reply, former=former, far_ends=suspects[0].far_ends))
        raise parking_error(question)

    def _ask(self, question: Entry) -> Entry:
        self.unsettled[question.place] = question
        self.pending.append(question)
        return question

    def _reply_needed(self, kept: Entry) -> FlowError:
        error = parking_error(self.unsettled.get(kept.place) or self._ask(replace(kept, kind="asked")))
        error.step = None  # It is the error of the step that reads.
        return error

    def _recall_write(self, entry: Entry, call: Call, digest: bytes) -> Reply | None:
        same = entry.digest == digest
        if entry.kind == "done" and same:
            self._passed.add(call.place)
        elif entry.kind == "done" and self._stale is not None and call.place in self._passed:
            # It may only hold another copy of a cached value. It stands, unless `insist` learns otherwise.
            self._stale.append(entry)
            return entry.reply
        if entry.kind in ("kept", "given") or (entry.kind == "done" and (same or call.place.startswith(FAULT))):
            # A handler's write happens once for a message, although each failure would word it differently.
            return entry.reply or LostReply(200, [], b"", partial(self._reply_needed, entry))
        if entry.kind == "forked":
            return None
        if entry.kind == "intent" and entry.idempotency == CHECKED:
            if call.contract.check_after is None or call.place.startswith(FAULT):
                raise parking_error(self._ask(replace(entry, idempotency="none")))
            if (wait := entry.since + call.contract.check_after - time.time()) > 0:
                raise Postponed("it waits to look a write up", wait)
            raise CheckFirst
        if entry.kind == "intent" and entry.idempotency != "none":
            # A repeat is safe only under the promise that the first sending was made with.
            promised = entry.idempotency == call.contract.idempotency
            if promised and entry.idempotency == "inherent":
                return None
            if promised and same:
                if time.time() < self._doubted_since(entry) + call.contract.idempotency_window:
                    return None
                if call.contract.check_after is not None:
                    self.earlier[entry.place] = replace(entry, idempotency=CHECKED)
                    raise CheckFirst
                entry = self._ask(replace(entry, kind="expired"))
        if not needs_a_person(entry):
            entry = self._ask(replace(entry, kind="changed"))
        raise parking_error(entry)


class _Intent(Struct, gc=False):
    """`before` is what holds for its place if nothing is sent."""

    ledger: Ledger
    entry: Entry
    before: Entry

    async def record(self) -> None:
        ledger, entry = self.ledger, self.entry
        try:
            await ledger.record(entry)
        except BaseException:
            # The intent may be on disk all the same.
            ledger.pending.append(self.before)
            raise
        ledger.intents[entry.place] = entry
        if entry.idempotency == "none":
            ledger.unsettled[entry.place] = entry

    async def withdraw(self) -> None:
        ledger = self.ledger
        del ledger.intents[self.entry.place]
        ledger.unsettled.pop(self.entry.place, None)
        ledger.pending.append(self.before)
        await ledger.flush()


def _promise(call: Call) -> str:
    contract = call.contract
    return CHECKED if contract.idempotency == "none" and contract.check_after is not None else contract.idempotency


def _finished_writes(entries: dict[str, Entry]) -> dict[tuple[str, bytes], list[str]]:
    places: dict[tuple[str, bytes], list[str]] = {}
    for entry in entries.values():
        if entry.kind in FINISHED:
            places.setdefault((without_names(entry.place), entry.digest), []).append(entry.place)
    return places


def unavailable(cause: Exception) -> FlowError:
    """Stops the flow, whatever its `on_error` says, when the database cannot back the next step."""
    text = "another node has taken this message over" if isinstance(cause, LeaseLost) else "the database is unavailable"
    return FlowError("unavailable", text, status=503, retryable=True, parks=True)
