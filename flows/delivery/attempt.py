"""One delivery, from its correlation claim to its commit. A caller's message and a queued one both run here."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from connectors.tracing import traceparent_in
from flows.delivery import correlations, fates
from flows.delivery.answers import Answer, not_recorded, problem
from flows.delivery.claims import Claim
from flows.delivery.course import Course
from flows.delivery.journal import Draft, Extras, column
from flows.delivery.ledger import Entry, Ledger, sealed, unavailable
from flows.delivery.node import Node
from flows.delivery.port import DeliveryPort, value_digest
from flows.delivery.settlement import Aftermath, Settlement, release, settle, settle_late
from flows.delivery.store import KeyBusy, LeaseLost, StoreDown, StoreError
from flows.engine.errors import FlowError
from flows.engine.run import Run
from flows.language.token import Token
from flows.message.masking import Masker
from tenants.crypto import seal

_REASON_LENGTH = 1000


class Attempt(Course[DeliveryPort]):
    __slots__ = ("claim", "hold", "ledger", "node", "span")

    def __init__(
        self,
        node: Node,
        draft: Draft,
        token: Token,
        claim: Claim | None = None,
        earlier: dict[str, Entry] | None = None,
    ) -> None:
        self.node, self.loop, self.watchdog = node, node.loop, node.watchdog
        self.draft = draft
        self.claim = claim
        self.program = draft.flow.program
        draft.queued = claim is not None and claim.mode != "sync"
        self.limit = self.program.time_limit(draft.queued)
        self.ledger = Ledger(node.store, claim, earlier or {}) if claim else None
        self.port = DeliveryPort(node, draft.flow, draft.id, claim.message if claim else draft.id, self.ledger)
        if earlier and self.ledger:
            self.ledger.run_on(self.port.outline(draft.incoming.subflow))
        self.port.traceparent = traceparent_in(draft.incoming.headers)
        if node.spans is not None:
            self.span, self.port.traceparent = node.spans.begin(draft, self.port.traceparent)
        self.run = Run(draft.flow.plan, token, self.port)
        self.hold: correlations.Hold | None = None
        draft.now = token.started
        if claim is not None:
            draft.message, draft.attempt, draft.previous = claim.message, claim.attempt, claim.previous

    def deliver(self, error: FlowError | None = None, handle: bool = True) -> Awaitable[Answer]:
        """With an `error` the steps do not run. Without `handle`, neither does the fault sequence."""
        if self.ledger is not None and (blocker := self.ledger.blocker()):
            error = blocker
        course = self.follow(error, handle)
        return course if self.draft.correlation_key is None else self._letting_go(course)

    async def _letting_go(self, course: Awaitable[Answer]) -> Answer:
        try:
            return await course
        finally:
            if self.hold is not None:
                del self.node.holds[self.draft.id]

    async def _hold_correlation(self, key: str) -> None:
        draft, claim = self.draft, self.claim
        accepted = claim.accepted if claim and claim.mode != "sync" else draft.started
        digest = correlations.correlation_digest(draft.flow.tenant.slug, key)
        ask = partial(correlations.hold, key=digest, closer=draft.id, accepted=accepted)
        try:
            while (found := await self.node.store.write(ask)) == "busy":
                await asyncio.sleep(0.05)
        except StoreError as error:
            raise unavailable(error) from error
        if isinstance(found, str):
            raise correlations.refusal(found)
        self.hold, draft.parent, self.run.token.correlation = found, found.opener, found.value
        self.node.holds[draft.id] = found.pk

    def _will_retry(self, error: FlowError) -> bool:
        return fates.will_retry(self.program, self.draft.queued, self.draft.attempt, error) and not self._parked()

    def _parked(self) -> bool:
        return self.ledger is not None and bool(self.ledger.unsettled)

    async def _commit(self, answer: Answer, error: FlowError | None, extras: Extras | None) -> Answer:
        draft, port, claim = self.draft, self.port, self.claim
        aftermath = self._aftermath(answer) if port.deferred or self.hold else None
        settlement = Settlement(await draft.row(answer), claim, None, aftermath)
        if error is not None:
            self._fail(settlement, answer, error)
        elif claim is not None and self.ledger is not None:
            settlement.fate = fates.after_success(self.program, claim, answer)
            settlement.fate.has_ledger = self.ledger.written

        if self.node.spans is not None:
            self.node.spans.end(self.span, draft, answer, error)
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
        for fork in aftermath.forks if aftermath else ():
            self.node.announce(fork.lane)
        return answer

    def _fail(self, settlement: Settlement, answer: Answer, error: FlowError) -> None:
        """Error text may quote anything that the flow has seen, so the caller and the dead letter get it masked."""
        masker = self.draft.masker or Masker(self.draft.rules)
        reason = masker.text(error.message)
        if self.run.answered:
            # A handler decides what its answer says, but a far end's error page may have echoed a secret into it.
            answer.body = Masker(self.draft.rules).without_secrets(answer.body)
        else:
            answer.body = masker.body(answer.body, answer.content_type)
        answer.delivery = self.draft.id
        if self.claim is None or self.ledger is None:
            return
        if (blocker := self.ledger.blocker()) and (not error.parks or error.kind == "unavailable"):
            reason = f"{reason}; {blocker.message}"
        elif error.step:
            reason = f"{error.step}: {reason}"
        if self.draft.incoming.identity:
            reason = f"{masker.text(self.draft.incoming.path)}: {reason}"
        reason = column(reason, _REASON_LENGTH)
        settlement.fate = fates.after_failure(self.program, self.claim, error, reason, self._parked(), self.run.acked)
        if self.ledger.written or self.ledger.pending:
            self.ledger.leave(self.port.outline(self.draft.incoming.subflow))
        settlement.fate.entries = sealed(self.ledger.pending) if self.ledger.pending else None

    def _aftermath(self, answer: Answer) -> Aftermath:
        draft, deferred = self.draft, self.port.deferred
        succeeded = answer.outcome in ("delivered", "filtered")
        # A filtered reply, such as a progress report, leaves the correlation open for the real one.
        settles = answer.outcome == "delivered"
        aftermath = Aftermath(draft.message or draft.id, [], [], [], self.hold and self.hold.pk, settles)
        if deferred is None:
            return aftermath
        aftermath.forks, aftermath.cancels = deferred.forks if succeeded else deferred.fault_forks, deferred.cancels
        if succeeded and not self.run.swallowed:
            aftermath.values = [
                (value_digest(draft.flow.tenant.slug, key), draft.flow.tenant.slug, seal(value), ttl)
                for key, (value, ttl) in deferred.puts.items()
            ]
        draft.correlation_key = draft.correlation_key or deferred.opened
        return aftermath
