"""A delivery that leaves no trace: the bracket's course and the real executor, with a port that follows a script."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from connectors.calls import STAND_IN, Call, Reply
from connectors.connection import ConnectionView, anonymous
from connectors.deadlines import Watchdog
from connectors.http.client import Client
from flows.delivery import correlations, fates
from flows.delivery.answers import Answer
from flows.delivery.course import Course
from flows.delivery.incoming import Incoming
from flows.delivery.journal import Draft, Extras
from flows.delivery.keys import new_token, read_keys
from flows.delivery.port import FlowPort
from flows.delivery.scene import Scene
from flows.delivery.snapshot import ReadyFlow
from flows.engine.errors import FlowError
from flows.engine.plan import Plan
from flows.engine.port import Opening, Target
from flows.engine.run import Run
from flows.language.token import Token
from flows.message.storage import unpack
from flows.message.values import Value
from flows.publishing.cast import Cast

# Nothing is waited for but live reads, and a publisher may be waiting for us.
TIME_LIMIT = 30.0


class Script:
    """The world as a rehearsal meets it. In this one every call succeeds with no body, and nothing is stored."""

    live_reads = False

    def reply(self, call: Call) -> Reply:
        """Raises a WireError for a call that gets none."""
        return STAND_IN

    async def stored(self, key: str) -> Value:
        return None

    async def correlation(self, key: str) -> dict[str, Value] | None:
        return None

    def connection(self, connector: str, name: str) -> ConnectionView | None:
        """One to use in place of the tenant's own."""
        return None


class Cue(NamedTuple):
    """A message, with all that makes `delivery`, now() and uuid() what they are."""

    incoming: Incoming
    id: str
    message: str
    seed: str
    attempt: int = 1
    version: int = 0
    now: float | None = None
    queued: bool = False


class Stage:
    """What the rehearsals of one event loop share."""

    def __init__(self) -> None:
        self.client = Client()
        self.watchdog = Watchdog()

    async def rehearse(self, cast: Cast, cue: Cue, script: Script) -> "Rehearsal":
        rehearsal = Rehearsal(self, cast, cue, script)
        draft, error = rehearsal.draft, None
        try:
            keys = read_keys(cast.lead, cue.incoming, rehearsal.run.token)
            draft.dedup_key, draft.correlation_key = keys.dedup, keys.correlation
        except FlowError as unreadable:
            error = unreadable
        await rehearsal.follow(error)
        return rehearsal


def perform(cast: Cast, cue: Cue, script: Script) -> "Rehearsal":
    """One rehearsal, in an event loop of its own."""

    async def run() -> Rehearsal:
        stage = Stage()
        try:
            return await stage.rehearse(cast, cue, script)
        finally:
            await stage.client.resources.close_idle(0)
            stage.client.close_idle(everything=True)

    return asyncio.run(run())


class RehearsalPort(FlowPort):
    """`made` holds every call in order, where `exchanges` are limited as the journal's are."""

    __slots__ = ("_cast", "_script", "made")

    def __init__(self, stage: Stage, cast: Cast, seed: str, script: Script) -> None:
        super().__init__(stage.client, cast.lead.tenant, seed, 0.0, cast.lead.policy.max_size, None)
        self._flow, self._deferred, self._cast, self._script = cast.lead, None, cast, script
        self.dry_run = script.live_reads
        self.made: list[Call] = []

    def dispatch(self, call: Call, deadline: float, ceiling: int) -> Awaitable[Reply]:
        self.made.append(call)
        return (
            super().dispatch(call, deadline, ceiling) if self._script.live_reads else _at_once(self._script.reply, call)
        )

    async def rest(self, seconds: float) -> None:
        if self._script.live_reads:
            await super().rest(seconds)

    def connection(self, connector: str, name: str) -> ConnectionView:
        found = self._script.connection(connector, name) or self._cast.connections.get((connector, name))
        if found is None and name:
            raise FlowError("connection", f"the connection `{name}` to `{connector}` cannot be used", status=503)
        return found or anonymous(connector)

    async def kv_get(self, place: str, key: str) -> Value:
        if self._deferred and key in self._deferred.puts:
            return unpack(self._deferred.puts[key][0])
        return await self._script.stored(key)

    def fork(self, place: str, target: Target, token: Token) -> None:
        self._ready(target.flow)
        self._note_fork(place, target, token)

    async def open_correlation(self, place: str, opening: Opening) -> None:
        self._packed({"key": opening.key, "state": opening.state}, "the correlation's state")

    def cancel_correlation(self, key: str) -> None:
        """None was opened."""

    def flow(self, name: str) -> tuple[Plan, dict[str, str]]:
        flow = self._ready(name)
        return flow.plan, flow.ctx

    def _ready(self, name: str) -> ReadyFlow:
        if name not in self._cast.flows:
            raise FlowError("flow", f"the flow `{name}` cannot run: it is not published, or has errors")
        self._defer().callees[name] = self._cast.flows[name]
        return self._cast.flows[name]


async def _at_once(reply: Callable[[Call], Reply], call: Call) -> Reply:
    return reply(call)


class Rehearsal(Course[RehearsalPort]):
    """Afterwards it holds the `answer`, the `error`, and in `draft` all that a journal row would be made from."""

    __slots__ = ("answer", "cue", "error", "script")
    answer: Answer
    error: FlowError | None

    def __init__(self, stage: Stage, cast: Cast, cue: Cue, script: Script) -> None:
        flow = cast.lead
        token = new_token(flow, cue.incoming, cue.id, cue.message, cue.attempt, cue.seed)
        token.delivery["version"] = cue.version
        if cue.now is not None:
            token.started = cue.now
        self.cue, self.script, self.program = cue, script, flow.program
        self.loop, self.watchdog = asyncio.get_running_loop(), stage.watchdog
        self.limit = flow.program.time_limit(False) if script.live_reads else TIME_LIMIT
        self.draft = Draft(cue.id, flow, cue.incoming, (), time.time(), flow.mask_rules, now=token.started)
        self.port = RehearsalPort(stage, cast, cue.seed, script)
        self.run = Run(flow.plan, token, self.port)

    @property
    def scene(self) -> Scene:
        return self.draft.scene or Scene()

    async def _hold_correlation(self, key: str) -> None:
        found = await self.script.correlation(key)
        if found is None:
            raise correlations.refusal("unknown")
        self.run.token.correlation = {**found, "key": key}

    def _will_retry(self, error: FlowError) -> bool:
        return fates.will_retry(self.program, self.cue.queued, self.cue.attempt, error)

    async def _commit(self, answer: Answer, error: FlowError | None, extras: Extras | None) -> Answer:
        self.answer, self.error = answer, error
        return answer
