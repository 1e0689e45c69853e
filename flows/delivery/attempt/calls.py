"""A delivery's calls as far-end health meets them. All are evidence, and a queued message's may have to wait."""

import asyncio
from time import monotonic

from connectors.bindings.base import CODE_HEADER
from connectors.calls import FILE_SCHEME, Call, CallFailed, Reply
from connectors.context import Context
from connectors.sending import Intent
from connectors.wire import NeverSent, NotAllowed, NotNow
from flows.delivery.attempt.port import DeliveryPort
from flows.delivery.health.monitor import Watch
from flows.delivery.health.outage import Use
from flows.delivery.health.probes import probe_for
from flows.delivery.health.table import Name
from flows.delivery.health.window import SAFE_CALLS_WAIT, Window
from flows.delivery.queue.claims import Claim
from flows.delivery.recording.row import column
from flows.delivery.runtime.far_ends import health_name, needed_first, setting_of
from flows.engine.errors import Postponed
from flows.engine.places import without_numbers

_ERROR_LENGTH = 300
# Long enough to lock a value that nobody holds.
_LEAST_PATIENCE = 0.5
# How often a message that waits in its worker looks whether it should stop.
_LOOK_SECONDS = 0.5


class Held(Postponed):
    """It waits for a far end."""

    def __init__(self, watch: Watch, use: Use) -> None:
        super().__init__(f"it waits for {watch.name[1]}", 0.05)
        self.far_end: tuple[Name, Use] = watch.name, use


class WatchedPort(DeliveryPort):
    """`claim` is set for a queued message. `failed_at` is the far end that its last failure may be blamed on."""

    claim: Claim | None = None
    failed_at: str | None = None
    has_written = False
    _trial: Watch | None = None
    _excused_until = 0.0
    # The far ends that it has read since its last write. Going back to the queue would lose those reads.
    _has_read: frozenset[Watch] = frozenset()
    _has_turn = False
    _held: dict[str, Held] | None = None

    async def try_once(self, call: Call, intent: Intent | None, doubted: bool) -> Reply:
        health, window = self._node.health, None
        watch = (
            None
            if call.url.startswith(FILE_SCHEME)
            else health.watch((self.tenant.slug, health_name(call.url, call.connection)))
        )
        if self.claim is not None and not self.has_failed:
            self._stop_if_asked()
            if watch is not None and not call.contract.optional:
                window = watch.windows.get(self._flow.name)
                if (
                    window is None
                    or watch.outage
                    or not window.has_room(self._message, not call.contract.safe_to_repeat)
                ):
                    window = await self._turn(watch, call, self.claim)
                window.enter(self._message)
        succeeded = failed = False
        try:
            if watch is not None and watch in self._has_read and not self.has_failed:
                await self._wait_in_place(watch, call)
            reply = await super().try_once(call, intent, doubted)
            succeeded = True
            if call.contract.writes:
                self.has_written, self._has_read = True, frozenset()
            elif self.claim is not None and watch is not None:
                self._has_read |= {watch}
            return reply
        except CallFailed as error:
            if watch is not None:
                failed = _shows_trouble(error)
                succeeded = not failed and error.reply is not None and error.reply.status != 429
                self._note_failure(watch, call, error, failed, may_wait=window is not None)
            raise
        finally:
            self._has_turn = False
            if succeeded and watch is not None and (watch.failing or watch.outage):
                health.succeeded(watch, self._flow.name, without_numbers(call.place))
            if window is not None:
                window.leave(self._message, succeeded, failed)

    async def take_turn(self, context: Context) -> None:
        """A queued message's wait does not count against its timeout. Later turns are for calls that can't wait."""
        if self.claim is None or self.has_failed:
            return await super().take_turn(context)
        if self._has_turn:
            self._has_turn = False
            return None
        wait = await context.connection.credentials.reserve_turn(self.client, context.seconds_left / 4)
        try:
            await self._sleep(wait)
        except Postponed as stop:
            raise NotNow(stop.message, 0.0) from None

    async def wait_or_give_up(self, call: Call, failed: CallFailed, tries: int) -> None:
        if self._held and (held := self._held.pop(call.place, None)):
            raise held
        await super().wait_or_give_up(call, failed, tries)

    def delivered(self) -> None:
        """A trial that has gone through reopens its far end, even if it never came to the step that had failed."""
        if self._trial is not None:
            self._node.health.succeeded(self._trial, self._flow.name, None)

    async def _take(self, digest: bytes) -> bytes | None:
        """Waiting for a stored value takes none of a queued message's time, or its next write could be cut off."""
        if self.claim is None:
            return await super()._take(digest)
        began = monotonic()
        try:
            async with asyncio.timeout(max((self.deadline - began) / 2, _LEAST_PATIENCE)):
                packed = await super()._take(digest)
        except TimeoutError:
            raise Postponed("it waits for its turn at a stored value") from None
        self._excuse(began, monotonic())
        return packed

    def _excuse(self, start: float, end: float) -> None:
        """This wait does not count against the timeout. Branches that wait side by side are excused once."""
        self.deadline += max(0.0, end - max(start, self._excused_until))
        self._excused_until = max(self._excused_until, end)

    def _stop_if_asked(self) -> None:
        if self._node.stopping.is_set():
            raise Postponed("Farend was stopping")
        if not self._node.snapshot.runs(self._flow.full_name):
            raise Postponed("its flow was paused or unpublished")

    async def _turn(self, watch: Watch, call: Call, claim: Claim) -> Window:
        """Raises Postponed, rather than let the message run out of time."""
        flow, unsafe, began = self._flow.name, not call.contract.safe_to_repeat, monotonic()
        patience = (self.deadline - began) / 2
        while True:
            outage, has_read = watch.outage, watch in self._has_read
            if outage is not None and (outage.shuts(flow) if has_read else outage.holds(flow, self._node.health.now)):
                if not claim.is_trial or claim.awaits != watch.name[1]:
                    raise Held(watch, self._use(watch, call))
                self._trial = watch
            window, waited = watch.windows.get(flow) or watch.windows.setdefault(flow, Window()), monotonic() - began
            if window.has_room(self._message, unsafe) or self._trial is watch:
                return window
            if not unsafe and waited >= SAFE_CALLS_WAIT and not watch.failing.get(None):
                return window
            if waited >= patience and not has_read:
                raise Postponed(f"it waits for its turn at {watch.name[1]}")
            await window.wait((patience if has_read else patience - waited) if unsafe else SAFE_CALLS_WAIT)
            self._excuse(began + waited, monotonic())
            self._stop_if_asked()

    async def _wait_in_place(self, watch: Watch, call: Call) -> None:
        """For a pause to end, and for a turn. If it started over, its reads could use up every allowance for ever."""
        connection, ask_at = call.connection, 0.0
        while True:
            paused_until = watch.outage.paused_until if watch.outage and not call.contract.optional else 0.0
            if (wait := max(paused_until - self._node.health.now, ask_at - monotonic())) > 0:
                await self._sleep(min(wait, _LOOK_SECONDS))
                if (
                    connection
                    and self.connection(connection.connector, connection.name).revision != connection.revision
                ):
                    raise Postponed("its connection was changed")
            elif connection is None or not connection.credentials.is_limited:
                return
            else:
                try:
                    await self._sleep(await connection.credentials.reserve_turn(self.client, _LOOK_SECONDS))
                except NotNow as later:
                    ask_at = monotonic() + (later.seconds or _LOOK_SECONDS)
                else:
                    self._has_turn = True
                    return

    async def _sleep(self, seconds: float) -> None:
        self._excuse(now := monotonic(), now + seconds)
        await asyncio.sleep(seconds)
        self._stop_if_asked()

    def _note_failure(self, watch: Watch, call: Call, error: CallFailed, is_trouble: bool, may_wait: bool) -> None:
        health, claim, cause = self._node.health, self.claim, error.__cause__
        # What a far end says may quote the message, and this text is for all flows and their readers.
        code = error.reply and (error.reply.header(CODE_HEADER) or error.reply.status)
        text = column(f"the far end answered {code}" if code else str(error), _ERROR_LENGTH)
        wait, must_wait = error.retry_after or 0.0, False
        if isinstance(cause, NotNow):
            if cause.seconds:
                health.pause(watch, self._use(watch, call), cause.seconds, text)
            must_wait, may_wait = True, claim is not None and not self.has_failed
        elif error.reply is not None and error.reply.status == 429 and wait:
            health.pause(watch, self._use(watch, call), wait, text)
        elif is_trouble and self._trial is watch and claim is not None:
            # One that was sent although no probe passed is not to blame for failing.
            own = watch.outage and watch.outage.flows.get(self._flow.name)
            must_wait = bool(own and not own.answers) and (call.contract.safe_to_repeat or not error.in_doubt)
            self.failed_at, self._trial, claim.is_trial = watch.name[1], None, False
            health.trial_failed(watch, self._use(watch, call), claim.attempt == 1, text, wait)
        elif is_trouble:
            self.failed_at = watch.name[1]
            may_be_bad = claim is not None and claim.attempt > 1 and claim.awaits == watch.name[1]
            counts = isinstance(cause, NeverSent) or not may_be_bad
            health.failed(watch, self._use(watch, call), self._message if counts else None, text, wait)
        if must_wait and may_wait:
            self._held = {**(self._held or {}), call.place: Held(watch, self._use(watch, call))}
        elif not isinstance(cause, NeverSent | NotAllowed):
            self.has_written |= call.contract.writes

    def _use(self, watch: Watch, call: Call) -> Use:
        snapshot = self._node.snapshot
        live, probe = (
            snapshot.flows.get(self._flow.full_name, self._flow),
            probe_for(call, self.tenant.slug, self.client),
        )
        always = watch.name[1] in needed_first(live, snapshot)
        return Use(live.name, without_numbers(call.place), probe, setting_of(live, snapshot), always)


def _shows_trouble(error: CallFailed) -> bool:
    """A refusal shows a far end that works."""
    if error.reply is None:
        return error.failure != "fatal" and not isinstance(error.__cause__, NotNow)
    return error.reply.status >= 500 and (error.failure != "fatal" or error.in_doubt)
