"""Makes the calls of one delivery: fixes the idempotency key, asks the ledger, sends, classifies and retries."""

import asyncio
import logging
import random
import re
import traceback
from collections.abc import Awaitable, Iterable
from functools import lru_cache
from hashlib import sha256
from time import monotonic
from typing import Protocol

from msgspec import Struct, msgpack

from connectors.calls import FIND_FILE, STAND_IN, WRITE_FILE, Call, CallFailed, Decided, Echoed
from connectors.connection import ConnectionView
from connectors.context import Context
from connectors.files import writing
from connectors.http.client import Client
from connectors.outcomes import failure_of_reply, failure_of_wire
from connectors.screening import screened
from connectors.sending import Intent, Sending
from connectors.tracing import traced
from connectors.wire import AnswerLost, Loss, NeverSent, NotAllowed, OutboundRequest, Reply, WireError
from flows.language.steps import RetryPolicy
from tenants.gate import TenantView

log = logging.getLogger(__name__)
# A loop may make any number of calls. The journal keeps the first and the latest.
MAX_EXCHANGES = 200
# These differ between two sendings of what is, to the far end, the same request.
_INCIDENTAL_HEADER = re.compile(r"authorization|cookie|token|api-?key|trace|request-id|attempt|^date$", re.IGNORECASE)
_is_incidental = lru_cache(maxsize=256)(_INCIDENTAL_HEADER.search)


class Ledger(Protocol):
    """What earlier attempts of the message did. It may raise, to stop a call that only a person can allow."""

    async def recall(self, call: Call, digest: bytes) -> Reply | None:
        """The recorded result. If there is none, the call may go out."""

    def intent(self, call: Call, digest: bytes) -> Intent: ...

    def doubts(self, place: str) -> bool:
        """Whether an earlier sending of this write may have taken effect."""

    def key_suffix(self, place: str) -> str:
        """Empty, unless a person has had this write made anew."""

    def decision_on(self, place: str) -> Decided | None: ...

    def succeeded(self, call: Call, digest: bytes, reply: Reply) -> None:
        """It raises if a person must say whether the write still stands."""

    def failed(self, call: Call, digest: bytes, failed: CallFailed) -> None: ...

    async def flush(self) -> None: ...


class Exchange(Struct, gc=False):
    """A call as it went, for the journal."""

    call: Call
    seconds: float
    reply: Reply | None
    failure: str | None = None
    error: str | None = None
    recalled: bool = False
    suppressed: bool = False
    loss: Loss | None = None
    decided: Decided | None = None


class Executor:
    """`deadline`, on the monotonic clock, is the delivery's. `seed` is the same for every attempt of the message.

    In a `dry_run` a write goes out only if its action promises to simulate. Any other is answered by `suppressed`.
    """

    def __init__(
        self, client: Client, tenant: TenantView, seed: str, deadline: float, max_size: int, ledger: Ledger | None
    ) -> None:
        self.client = client
        self.tenant = tenant
        self.seed = seed
        self.deadline = deadline
        self.max_size = max_size
        self.ledger = ledger
        self.exchanges: list[Exchange] = []
        self.left_out = 0
        self.sent = False
        self.in_doubt = False
        self.dry_run = False
        self.traceparent: str | None = None
        self.hidden: set[str] | None = None

    async def call(self, call: Call) -> Reply:
        contract, ledger = call.contract, self.ledger
        keyed = contract.idempotency == "keyed"
        digest = request_digest(call) if keyed or ledger is not None else b""
        if keyed:
            # The digest is part of the key, so a changed request can never pass for the earlier one.
            key = call.idempotency_key or sha256(f"{self.seed} {call.place} ".encode() + digest).hexdigest()[:32]
            key += ledger.key_suffix(call.place) if ledger is not None else ""
            call.idempotency_key, action = key, call.action
            if header := action.binding.key_header(action.spec.name) if action else "Idempotency-Key":
                call.headers = [*call.headers, (header, key)]
        if self.traceparent and call.method != WRITE_FILE:
            call.headers = traced(call.headers, self.traceparent)
        if self.dry_run and contract.writes and not (call.action and call.action.simulates):
            reply = self.suppressed(call)
            self._note(Exchange(call, 0.0, reply, suppressed=True))
            return reply
        tries, doubted, intent = 0, False, None
        while True:
            if ledger is not None:
                if (recalled := await ledger.recall(call, digest)) is not None:
                    self._note(Exchange(call, 0.0, recalled, recalled=True, decided=ledger.decision_on(call.place)))
                    if recalled.headers[-1:] == [Echoed.MARK]:
                        raise Echoed(call, Reply(recalled.status, recalled.headers[:-1], recalled.body))
                    return recalled
                if contract.writes:
                    doubted, intent = ledger.doubts(call.place), ledger.intent(call, digest)
            tries += 1
            try:
                reply = await self.try_once(call, intent, doubted)
            except CallFailed as failed:
                if ledger is not None:
                    ledger.failed(call, digest, failed)
                # A refusal says nothing about an earlier sending whose answer was lost.
                doubted = failed.in_doubt = failed.in_doubt or (doubted and contract.writes)
                await self.wait_or_give_up(call, failed, tries)
            else:
                if ledger is not None:
                    ledger.succeeded(call, digest, reply)
                return reply

    def hide(self, texts: Iterable[str]) -> None:
        self.hidden = self.hidden or set()
        self.hidden.update(texts)

    def suppressed(self, call: Call) -> Reply:
        return STAND_IN

    def dispatch(self, call: Call, deadline: float, ceiling: int, sending: Sending | None) -> Awaitable[Reply]:
        """The one way out of the process. Raises a WireError."""
        if call.connection is not None:
            return self._through(call.connection, call, deadline, ceiling, sending)
        if call.method == WRITE_FILE:
            return writing.send(self.tenant, call.url, call.headers, call.body or b"", deadline, sending)
        if call.method == FIND_FILE:
            return writing.find(self.tenant, call.url, call.body or b"", deadline)
        return self.client.send(
            self.tenant, call.method, call.url, call.headers, call.body, deadline, ceiling, None, sending
        )

    async def _through(
        self, connection: ConnectionView, call: Call, deadline: float, ceiling: int, sending: Sending | None
    ) -> Reply:
        simulate = self.dry_run and call.contract.writes
        context = Context(
            self.client, self.tenant, connection, deadline, ceiling, call.idempotency_key, call.refresh, simulate
        )
        context.traceparent, context.sending = self.traceparent, sending
        if connection.credentials.is_limited:
            await self.take_turn(context)
        request, action = OutboundRequest(call.method, call.url, call.headers, call.body), call.action
        if action is None:
            return await context.http(request)
        return await action.binding.send(action.spec.name, action.input, request, context)

    async def take_turn(self, context: Context) -> None:
        await context.connection.credentials.take_turn(context)

    async def try_once(self, call: Call, intent: Intent | None, doubted: bool) -> Reply:
        contract, body = call.contract, call.body
        ceiling = contract.max_size or self.max_size
        began = monotonic()
        deadline = min(began + contract.timeout, self.deadline)
        sending = Sending(intent, deadline) if intent is not None else None
        try:
            if body is not None and len(body) > ceiling:
                raise NotAllowed(f"the request has {len(body)} bytes, more than the ceiling of {ceiling} (max_size)")
            if began >= self.deadline:
                raise NeverSent("the delivery ran out of time before this call (timeout)")
            reply = await self.dispatch(call, deadline, ceiling, sending)
        except Exception as cause:
            if sending is not None and sending.stopped is not None:
                raise sending.stopped from None
            if not isinstance(cause, WireError) and not contract.writes:
                raise
            error = cause if isinstance(cause, WireError) else _unforeseen(cause)
            if sending is not None and not sending.begun and isinstance(error, AnswerLost):
                error = NeverSent(str(error), error.detail, timed_out=error.timed_out)
            self.sent |= not isinstance(error, NeverSent | NotAllowed)
            lost = failure_of_wire(call, error)
            text = f"{error} ({error.detail})" if error.detail else str(error)
            if call.connection is not None:
                harmless = call.connection.credentials.harmless
                text, lost.args = harmless(text), (harmless(str(lost)),)
            self._note(Exchange(call, monotonic() - began, None, lost.failure, text, loss=Loss.of(error)))
            raise lost from error
        except asyncio.CancelledError:
            if sending is None or sending.begun:
                self.sent = True
                self.in_doubt |= contract.writes
            raise
        self.sent = True
        failed = failure_of_reply(call, reply, doubted)
        if call.connection is not None:
            failed = await screened(call, call.connection, reply, failed)
        if failed is None:
            self._note(Exchange(call, monotonic() - began, reply))
            return reply
        if failed.failure == "unknown" and sending is not None and not sending.begun:
            failed.failure, failed.in_doubt = "retryable", False  # It was the login that the far end refused.
        self._note(Exchange(call, monotonic() - began, failed.reply, failed.failure, str(failed)))
        self.scrub(failed)
        raise failed

    def scrub(self, failed: CallFailed) -> None:
        """A place to take secrets out of what the far end said, before a flow can quote it."""

    async def wait_or_give_up(self, call: Call, failed: CallFailed, tries: int) -> None:
        contract = call.contract
        self.in_doubt |= failed.in_doubt and contract.writes
        if failed.failure == "unknown":
            if not contract.safe_to_repeat:
                advice = "it may have taken effect, and is not repeated because the step's `idempotency` is none"
                if contract.check_after is not None and self.ledger is not None:
                    looker = "Farend" if call.method == WRITE_FILE else "its `on_unknown`"
                    advice = f"it may have taken effect, and {looker} is to look it up"
                raise CallFailed(
                    "unknown", f"{failed}: {advice}", reply=failed.reply, retry_after=contract.check_after
                ) from failed
            failed.failure = "retryable"
        if failed.failure != "retryable" or tries >= contract.retry.attempts:
            raise failed
        pause = _pause(contract.retry, tries, failed.retry_after)
        if pause > contract.retry.max or monotonic() + pause >= self.deadline:
            raise failed
        if self.ledger is not None:
            await self.ledger.flush()
        await self.rest(pause)

    async def rest(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _note(self, exchange: Exchange) -> None:
        if len(self.exchanges) == MAX_EXCHANGES:
            del self.exchanges[MAX_EXCHANGES // 2]
            self.left_out += 1
        self.exchanges.append(exchange)


def _unforeseen(cause: Exception) -> AnswerLost:
    """Nobody knows how far the write had come. The exception's text may quote it, so that is not logged."""
    name = type(cause).__name__
    log.error("A call met a %s:\n%s", name, "".join(traceback.format_tb(cause.__traceback__)))
    return AnswerLost(f"an unexpected {name} in Farend")


def request_digest(call: Call) -> bytes:
    headers = [pair for pair in call.headers if not _is_incidental(pair[0])]
    digest = sha256(msgpack.encode((call.method, call.url, headers, call.idempotency_key)))
    digest.update(call.body or b"")
    if call.connection is not None:
        digest.update(f"\0{call.connection.name}".encode())
    return digest.digest()


def _pause(retry: RetryPolicy, tries: int, retry_after: float | None) -> float:
    step = retry.initial * 2 ** min(tries - 1, 30) if retry.exponential else retry.initial
    pause = min(step * random.uniform(1.0, 1.25), retry.max)
    return max(pause, retry_after) if retry_after is not None and retry.honor_retry_after else pause
