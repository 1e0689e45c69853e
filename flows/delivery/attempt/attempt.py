"""One delivery, from its correlation claim to its commit. A caller's message and a queued one both run here."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic

from connectors.tracing import traceparent_in
from flows.delivery.answers import Answer, not_recorded, problem
from flows.delivery.arrival import Arrival
from flows.delivery.attempt.calls import Held, WatchedPort
from flows.delivery.attempt.execution import CANCEL_MARGIN, CheckAnswer, Execution
from flows.delivery.ids import correlation_digest, value_digest
from flows.delivery.ledger.entries import Entry, sealed
from flows.delivery.ledger.ledger import Ledger, unavailable
from flows.delivery.ledger.questions import and_others
from flows.delivery.queue import correlations
from flows.delivery.queue.causes import REASON_LENGTH
from flows.delivery.queue.claims import Claim, release
from flows.delivery.queue.postponement import Postponement, postpone
from flows.delivery.queue.settlement import (
    NextState,
    Settlement,
    SideEffects,
    after_failure,
    after_success,
    backoff,
    settle,
    settle_late,
    will_retry,
)
from flows.delivery.queue.values import ValueChanges
from flows.delivery.recording.row import Lineage, column, journal_row
from flows.delivery.recording.trace import Trace
from flows.delivery.runtime.node import Node
from flows.delivery.store.transaction import KeyBusy, LeaseLost, StoreDown, StoreError
from flows.engine.errors import FlowError, Postponed
from flows.engine.places import FAULT
from flows.engine.run import Run
from flows.language.token import Token
from flows.message.masking import Masker
from tenants.crypto import seal

# How long a read may go on once the process is stopping.
_READ_GRACE = 1.0


class Attempt(Execution[WatchedPort]):
    # Called when nothing but its commit is left.
    on_end: Callable[[], None] | None = None
    _interrupted = False
    # It stays on the queue, or goes there, for `on_unknown` to look a write up.
    _checks = False

    def __init__(
        self,
        node: Node,
        arrival: Arrival,
        token: Token,
        claim: Claim | None = None,
        history: list[Entry] | None = None,
    ) -> None:
        self.node, self.loop, self.watchdog = node, node.loop, node.watchdog
        self.arrival, self.claim = arrival, claim
        flow = arrival.flow
        if claim is None:
            # A ledger in memory lets the steps run again after a Conflict.
            self.lineage = Lineage()
            self.ledger = Ledger(None, node.watchdog, arrival.id, 1, [], True) if flow.plan.may_update else None
        else:
            self.lineage = Lineage(claim.message, claim.attempt, claim.mode != "sync", claim.previous)
            self.ledger = Ledger(
                node.store,
                node.watchdog,
                claim.message,
                claim.epoch,
                history or [],
                flow.plan.may_update or bool(arrival.incoming.subflow),
            )
            if claim.first_write:
                self.ledger.expect(claim.first_write, claim.made)
        self.program, self.limit = flow.program, flow.program.time_limit(self.lineage.queued)
        port = self.port = WatchedPort(node, flow, arrival.id, self.lineage.message or arrival.id, self.ledger)
        if self.lineage.queued:
            port.claim = claim
        if history and self.ledger:
            self.ledger.run_on(port.outline(arrival.incoming.subflow))
        port.traceparent = traceparent_in(arrival.incoming.headers)
        if spans := node.spans:
            self.span, port.traceparent = spans.begin(
                flow.full_name, self.lineage.queued, arrival.started, port.traceparent
            )
        self.run = Run(flow.plan, token, port)
        self.hold: correlations.Hold | None = None

    def deliver(
        self, error: FlowError | None = None, handle: bool = True, check_answer: CheckAnswer | None = None
    ) -> Awaitable[Answer]:
        """With an `error` the steps do not run. Without `handle`, neither does the fault sequence."""
        self.check_answer = check_answer
        if self.ledger is not None and (blocker := self.ledger.blocker()):
            error = blocker
        running = self.follow(error, handle)
        return self._letting_go(running) if self.ledger or self.arrival.keys.correlation else running

    def interrupt(self) -> None:
        """The process is stopping. A queued message makes no more calls; this ends whatever else it waits for."""
        if self.lineage.queued and not self.port.has_failed:
            self._interrupted, self.deadline = True, min(self.deadline, monotonic() + _READ_GRACE)

    def expire(self) -> None:
        # Waits for a rate limit move the port's deadline. And a write that is cut off would be in doubt.
        if not self._interrupted and self.deadline < self.port.deadline + CANCEL_MARGIN:
            self.deadline = self.port.deadline + CANCEL_MARGIN
            self.watchdog.watch(self)
        elif self._interrupted and self.ledger and self.ledger.intents and monotonic() < self.port.deadline:
            self.watchdog.watch(self)
        else:
            super().expire()

    def _review(self, error: FlowError) -> FlowError:
        ledger = self.ledger
        if self._interrupted and error.kind == "timeout" and monotonic() < self.port.deadline:
            error = Postponed("Farend was stopping")
        if ledger is None or self.claim is None:
            return error
        if isinstance(error, Postponed) and not self.lineage.queued:
            error = FlowError("unknown", error.message, status=504, outcome="unknown", retry_after=error.retry_after)
        if ledger.awaiting_check():
            may_recover = error.retryable or error.kind in ("unknown", "crashed")
            has_attempts = isinstance(error, Postponed) or self.claim.attempt < self.program.queue.max_attempts
            if may_recover and has_attempts and not ledger.unsettled:
                self._checks = error.retryable = True
            else:
                ledger.give_up_checks()
        return (ledger.blocker() or error) if isinstance(error, Postponed) else error

    async def _letting_go(self, running: Awaitable[Answer]) -> Answer:
        try:
            return await running
        finally:
            if self.hold is not None:
                del self.node.holds[self.arrival.id]
            if self.port.locks is not None:
                self.port.locks.forget()

    async def _hold_correlation(self, key: str) -> None:
        arrival, claim = self.arrival, self.claim
        accepted = claim.accepted if claim and claim.mode != "sync" else arrival.started
        digest = correlation_digest(arrival.flow.tenant.slug, key)
        ask = partial(correlations.hold, key=digest, closer=arrival.id, accepted=accepted)
        try:
            while (found := await self.node.store.write(ask)) == "busy":
                await asyncio.sleep(0.05)
        except StoreError as error:
            raise unavailable(error) from error
        if isinstance(found, str):
            raise correlations.refusal(found)
        self.hold, self.lineage.parent, self.run.token.correlation = found, found.opener, found.value
        self.node.holds[arrival.id] = found.pk

    def _new_token(self) -> Token:
        return self.arrival.token(self.lineage.message or "", self.lineage.attempt)

    def _will_retry(self, error: FlowError) -> bool:
        if isinstance(error, Postponed) or self._checks:
            return not self._parked()
        return will_retry(self.program, self.lineage.queued, self.lineage.attempt, error) and not self._parked()

    def _parked(self) -> bool:
        return self.ledger is not None and bool(self.ledger.unsettled)

    async def _commit(self, answer: Answer, error: FlowError | None, trace: Trace) -> Answer:
        arrival, port, claim = self.arrival, self.port, self.claim
        if self.ledger is not None:
            await self.ledger.close()
            if claim is not None and claim.epoch == 1:
                self.node.first_writes.note(arrival.flow.version_id, None if error else self.ledger.began_with)
        side_effects = self._side_effects(answer) if port.deferred or self.hold or port.locks else None
        if isinstance(error, Postponed) and claim is not None and self.ledger is not None:
            await self._postpone(claim, self.ledger, error, trace, side_effects)
            return answer
        settlement = Settlement(await journal_row(arrival, answer, self.lineage, trace), claim, None, side_effects)
        if error is not None:
            self._fail(settlement, answer, error, trace)
        elif claim is not None and self.ledger is not None:
            settlement.next_state = after_success(self.program, claim, answer)
            settlement.next_state.has_ledger = self.ledger.written
            port.delivered()

        if self.node.spans is not None:
            self.node.spans.end(self.span, settlement.row, self.lineage.attempt, error)
        if self.on_end is not None:
            self.on_end()
        store = self.node.store
        try:
            while True:
                try:
                    await store.submit(settle, settlement, settlement.serial)
                    break
                except KeyBusy:
                    await asyncio.sleep(0.1)
        except LeaseLost:
            return problem("unknown", 504, "unavailable", "Another delivery has taken this message over.")
        except StoreError as failure:
            if isinstance(failure, StoreDown) and (port.sent or self._parked() or (claim and claim.mode != "sync")):
                store.owe(settle_late, settlement, settlement.serial)
            elif isinstance(failure, StoreDown) and claim is not None:
                store.owe(release, claim)
            return not_recorded(port.sent)
        for fork in side_effects.forks if side_effects else ():
            self.node.announce(fork.full_name)
        return answer

    def _fail(self, settlement: Settlement, answer: Answer, error: FlowError, trace: Trace) -> None:
        """Error text may quote anything that the flow has seen, so the caller and the dead letter get it masked."""
        masker = trace.masker or Masker(trace.rules)
        reason = masker.text(error.message)
        if not self.run.answered:
            answer.body = masker.body(answer.body, answer.content_type)
        elif answer.status >= 400 or reason != error.message:
            # What a handler answers as a success is data, unless it may quote an error that holds a secret.
            answer.body = Masker(trace.rules).without_secrets(answer.body)
        answer.delivery = self.arrival.id
        if self.claim is None or self.ledger is None:
            return
        if (blocker := self.ledger.blocker()) and (not error.parks or error.kind == "unavailable"):
            reason = f"{reason}; {blocker.message}"
        elif error.step:
            others = and_others(len(self.ledger.unsettled) - 1)
            reason = f"{error.step}: {reason.removesuffix(others)}{others}"
        if handlers := self._written_after_doubt(self.ledger):
            reason += f"; the fault sequence then wrote to the same far end at {handlers}, and may have undone it"
        if self.arrival.incoming.identity:
            reason = f"{masker.text(self.arrival.incoming.path)}: {reason}"
        reason = column(reason, REASON_LENGTH)
        settlement.next_state = after_failure(self.program, self.claim, error, reason, self._parked(), self.run.acked)
        awaits = self.port.failed_at
        if self._checks:
            wait = max(backoff(self.program.queue.backoff, self.claim.attempt, None), error.retry_after or 0.0)
            settlement.next_state = NextState("waiting", wait, error.outcome, reason)
            if wait == error.retry_after:
                awaits = None  # No recovery shortens the pause before a check.
        settlement.next_state.entries, settlement.next_state.awaits = self._entries(self.ledger), awaits

    def _written_after_doubt(self, ledger: Ledger) -> str:
        """Whoever finds that a charge has arrived must know to look for its refund."""
        doubts = [each for each in ledger.unsettled.values() if each.kind == "intent"]
        far_ends = {name for each in doubts if not each.place.startswith(FAULT) for name in each.far_ends or ()}
        sent = (each.call for each in self.port.exchanges if each.failure in (None, "unknown") and not each.recalled)
        places = [each.place for each in sent if each.contract.writes and each.far_end in far_ends]
        return next((f"`{place}`" for place in places if place.startswith(FAULT)), "")

    async def _postpone(
        self, claim: Claim, ledger: Ledger, why: Postponed, trace: Trace, side_effects: SideEffects | None
    ) -> None:
        node, far_end, row = self.node, why.far_end if isinstance(why, Held) else None, None
        if self.port.has_written:
            row = await journal_row(self.arrival, Answer("queued", 202, [], "", b""), self.lineage, trace)
        # Reads alone are not in force, and a long outage must not pile them up.
        entries = (
            self._entries(ledger) if ledger.has_flushed or any(each.kind != "read" for each in ledger.pending) else None
        )
        work = Postponement(self.arrival.id, claim, why.retry_after or 0.0, far_end, entries, row, side_effects)
        try:
            seen = await node.store.submit(postpone, work)
        except StoreDown:
            node.store.owe(postpone, work)
        else:
            if far_end and seen:
                node.health.see(far_end[0], seen)

    def _entries(self, ledger: Ledger) -> bytes | None:
        if ledger.written or ledger.pending:
            ledger.leave(self.port.outline(self.arrival.incoming.subflow))
        return sealed(ledger.pending) if ledger.pending else None

    def _side_effects(self, answer: Answer) -> SideEffects:
        arrival, deferred = self.arrival, self.port.deferred
        succeeded = answer.outcome in ("delivered", "filtered")
        # A filtered reply, such as a progress report, leaves the correlation open for the real one.
        settles = answer.outcome == "delivered"
        side_effects = SideEffects(
            self.lineage.message or arrival.id, [], None, [], self.hold and self.hold.pk, settles
        )
        slug, locks = arrival.flow.tenant.slug, self.port.locks
        wanted = deferred.puts.items() if deferred and succeeded else ()
        puts = [(value_digest(slug, key), seal(value), ttl) for key, (value, ttl) in wanted]
        side_effects.values = locks.changes(puts) if locks else ValueChanges(slug, arrival.id, puts, frozenset())
        if deferred is None:
            return side_effects
        side_effects.forks, side_effects.cancels = (
            deferred.forks if succeeded else deferred.fault_forks,
            deferred.cancels,
        )
        arrival.keys = arrival.keys._replace(correlation=arrival.keys.correlation or deferred.opened)
        return side_effects
