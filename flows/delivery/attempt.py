"""One delivery, from its correlation claim to its commit. A caller's message and a queued one both run here."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable
from functools import partial
from time import monotonic
from typing import TypeVar

from flows.delivery import correlations, fates
from flows.delivery.answers import Answer, not_recorded, problem, problem_of
from flows.delivery.claims import Claim
from flows.delivery.journal import Draft, Extras, column
from flows.delivery.ledger import Entry, Ledger, sealed, unavailable
from flows.delivery.node import Node
from flows.delivery.port import DeliveryPort
from flows.delivery.settlement import Aftermath, Settlement, release, settle, settle_late
from flows.delivery.snapshot import mask_rules
from flows.delivery.store import LeaseLost, StoreDown, StoreError
from flows.engine.errors import FlowError
from flows.engine.run import Run
from flows.language.token import Token
from flows.message.errors import MessageError
from flows.message.masking import Masker
from tenants.crypto import seal

log = logging.getLogger(__name__)
Result = TypeVar("Result")
# Calls end by themselves at the deadline, and know what that means for a write. Anything else is stopped just after.
_CANCEL_MARGIN = 0.25
_REASON_LENGTH = 1000


class Attempt:
    __slots__ = ("_expired", "_task", "claim", "deadline", "draft", "hold", "ledger", "node", "port", "program", "run")

    def __init__(
        self,
        node: Node,
        draft: Draft,
        token: Token,
        claim: Claim | None = None,
        earlier: dict[str, Entry] | None = None,
    ) -> None:
        self.node = node
        self.draft = draft
        self.claim = claim
        self.program = draft.flow.program
        self.ledger = Ledger(node.store, claim, earlier or {}) if claim else None
        self.port = DeliveryPort(node, draft.flow, draft.id, claim.message if claim else draft.id, self.ledger)
        self.run = Run(draft.flow.plan, token, self.port)
        self.hold: correlations.Hold | None = None
        draft.now = token.started
        if claim is not None:
            draft.message, draft.attempt, draft.previous = claim.message, claim.attempt, claim.previous

    async def deliver(self, error: FlowError | None = None, handle: bool = True) -> Answer:
        """With an `error` the steps do not run. Without `handle`, neither does the fault sequence."""
        run, extras = self.run, None
        if self.ledger is not None and (blocker := self.ledger.blocker()):
            error = blocker
        try:
            if error is None:
                try:
                    answer = await self._in_time(self._steps())
                except FlowError as raised:
                    error = raised
            if error is not None:
                extras = Extras(error)
                answer = await self._failure(error, extras, handle)
            if extras or run.swallowed or run.logs or run.states or self.program.persist or self.port.left_out:
                extras = extras or Extras()
                extras.swallowed, extras.logs, extras.states = run.swallowed, run.logs, run.states
                extras.assigns, extras.calls_left_out = run.token.assigns, self.port.left_out
            return await self._commit(answer, error, extras)
        finally:
            if self.hold is not None:
                del self.node.holds[self.draft.id]

    def expire(self) -> None:
        self._expired = True
        if self._task is not None:
            self._task.cancel()

    async def _in_time(self, work: Awaitable[Result]) -> Result:
        limit = self.program.time_limit(self.claim is not None and self.claim.mode != "sync")
        self.port.deadline = monotonic() + limit
        self.deadline = self.port.deadline + _CANCEL_MARGIN
        self._task, self._expired = asyncio.current_task(self.node.loop), False
        self.node.watchdog.watch(self)
        try:
            return await work
        except asyncio.CancelledError:
            if not self._expired or self._task is None or self._task.uncancel():
                raise
            text = f"the delivery did not finish within its timeout of {limit:g} s"
            outcome = "unknown" if self.port.in_doubt else "failed"
            error = FlowError("timeout", text, status=504, outcome=outcome, retryable=True)  # type: ignore[arg-type]
            error.step = self.run.step or None
            raise error from None
        except MessageError as cause:
            raise FlowError("message", f"the answer cannot be written: {cause}") from cause
        finally:
            self.node.watchdog.release(self)

    async def _steps(self) -> Answer:
        run, subflow = self.run, self.draft.incoming.subflow
        if self.draft.correlation_key is not None:
            await self._hold_correlation(self.draft.correlation_key)
        if await (run.main() if subflow is None else run.subflow(subflow)):
            body = run.token.body
            answer = Answer("delivered", run.status or 200, run.headers, body.content_type, body.raw, self.draft.id)
            if self.draft.write is not None:
                await self.draft.write(answer)
            return answer
        return Answer("filtered", run.status or 204, run.headers, "", b"", self.draft.id)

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

    async def _failure(self, error: FlowError, extras: Extras, handle: bool) -> Answer:
        run = self.run
        if error.kind == "internal" and (cause := error.__cause__) is not None:
            # The exception's text may quote the message, so only its type and its stack are logged.
            stack = "".join(traceback.format_tb(cause.__traceback__))
            log.error("Delivery %s met a %s:\n%s", self.draft.id, type(cause).__name__, stack)
        if error.kind == "unavailable":
            handle = False
            if self.port.sent:
                error.status, error.outcome = 504, "unknown"
        retries = self.claim and not self._parked() and fates.will_retry(self.program, self.claim, error)
        if handle and not retries and run.plan.has_fault:
            try:
                return await self._in_time(self._handled(error))
            except FlowError as second:
                extras.fault_error = second
        return problem_of(error)

    async def _handled(self, error: FlowError) -> Answer:
        run = self.run
        await run.fault(error)
        if not run.answered:
            answer = problem_of(error, run.status)
            answer.headers = [*answer.headers, *run.headers]
            return answer
        body = run.token.body
        return Answer(error.outcome, run.status or error.status, run.headers, body.content_type, body.raw)

    def _parked(self) -> bool:
        return self.ledger is not None and bool(self.ledger.unsettled)

    async def _commit(self, answer: Answer, error: FlowError | None, extras: Extras | None) -> Answer:
        draft, port, claim = self.draft, self.port, self.claim
        if port.hidden:
            draft.credentials, extras = [*draft.credentials, *port.hidden], extras or Extras()
        draft.exchanges, draft.steps, draft.extras = port.exchanges, self.run.trace, extras
        aftermath = self._aftermath(answer) if port.deferred or self.hold else None
        settlement = Settlement(await draft.row(answer), claim, None, aftermath)
        if error is not None:
            self._fail(settlement, answer, error)
        elif claim is not None:
            settlement.fate = fates.after_success(self.program, claim, answer)

        store = self.node.store
        try:
            await store.submit(settle, settlement, settlement.serial)
        except LeaseLost:
            return problem("unknown", 504, "unavailable", "Another delivery has taken this message over.")
        except StoreError as failure:
            if isinstance(failure, StoreDown) and (port.sent or (claim and claim.mode != "sync")):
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
                (self.port.value_digest(key), draft.flow.tenant.slug, seal(value), ttl)
                for key, (value, ttl) in deferred.puts.items()
            ]
        draft.correlation_key = draft.correlation_key or deferred.opened
        if names := {name for callee in deferred.callees.values() for name in callee.program.mask}:
            program = self.program
            draft.rules = mask_rules(frozenset({*names, *program.mask}), self.port.tenant.secrets, program.read_options)
        return aftermath
