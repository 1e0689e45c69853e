"""A delivery that leaves no trace: the real engine and executor, with a port that answers from stubs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from connectors.calls import STAND_IN, Call, Reply
from connectors.connection import ConnectionView, anonymous
from connectors.deadlines import Watchdog
from connectors.http.client import Client
from connectors.sending import Sending
from flows.delivery.answers import Answer
from flows.delivery.arrival import Arrival
from flows.delivery.attempt.execution import Execution
from flows.delivery.attempt.port import FlowPort
from flows.delivery.incoming import Incoming
from flows.delivery.queue import correlations
from flows.delivery.queue.settlement import will_retry
from flows.delivery.recording.record import RerunData
from flows.delivery.recording.trace import Trace
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.engine.errors import FlowError
from flows.engine.plan import Plan
from flows.engine.port import Opening, Target
from flows.engine.run import Run
from flows.language.token import Token
from flows.message.storage import unpack
from flows.message.values import Value
from flows.testing.flow_set import FlowSet

# Nothing is waited for but live reads, and a publisher may be waiting for us.
TIME_LIMIT = 30.0


class Stubs:
    """The world as a simulation meets it. In this one every call succeeds with no body, and nothing is stored."""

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


class SimulatedMessage(NamedTuple):
    """A message, with all that makes `delivery`, now() and uuid() what they are."""

    incoming: Incoming
    id: str
    message: str
    seed: str
    attempt: int = 1
    version: int = 0
    now: float | None = None
    queued: bool = False


class Simulator:
    """What the simulations of one event loop share."""

    def __init__(self) -> None:
        self.client = Client()
        self.watchdog = Watchdog()

    async def run(self, flow_set: FlowSet, simulated: SimulatedMessage, stubs: Stubs) -> "Simulation":
        simulation = Simulation(self, flow_set, simulated, stubs)
        error = None
        try:
            simulation.arrival.read_keys(simulation.run.token)
        except FlowError as unreadable:
            error = unreadable
        await simulation.follow(error)
        return simulation


def simulate(flow_set: FlowSet, simulated: SimulatedMessage, stubs: Stubs) -> "Simulation":
    """One simulation, in an event loop of its own."""

    async def run() -> Simulation:
        simulator = Simulator()
        try:
            return await simulator.run(flow_set, simulated, stubs)
        finally:
            await simulator.client.resources.close_idle(0)
            simulator.client.close_idle(everything=True)

    return asyncio.run(run())


class SimulationPort(FlowPort):
    """`made` holds every call in order, where `exchanges` are limited as the journal's are."""

    def __init__(self, simulator: Simulator, flow_set: FlowSet, seed: str, stubs: Stubs) -> None:
        super().__init__(simulator.client, flow_set.main.tenant, seed, 0.0, flow_set.main.policy.max_size, None)
        self._flow, self._deferred, self._flow_set, self._stubs = flow_set.main, None, flow_set, stubs
        self.dry_run = stubs.live_reads
        self.made: list[Call] = []

    def dispatch(self, call: Call, deadline: float, ceiling: int, sending: Sending | None) -> Awaitable[Reply]:
        self.made.append(call)
        return (
            super().dispatch(call, deadline, ceiling, sending)
            if self._stubs.live_reads
            else _at_once(self._stubs.reply, call)
        )

    async def rest(self, seconds: float) -> None:
        if self._stubs.live_reads:
            await super().rest(seconds)

    def connection(self, connector: str, name: str) -> ConnectionView:
        found = self._stubs.connection(connector, name) or self._flow_set.connections.get((connector, name))
        if found is None and name:
            raise FlowError("connection", f"the connection `{name}` to `{connector}` cannot be used", status=503)
        return found or anonymous(connector)

    async def start_over(self, key: str) -> None:
        """With no ledger here, the first pass leaves nothing."""
        await super().start_over(key)
        self.made.clear()
        self.exchanges.clear()

    async def kv_get(self, place: str, key: str, for_update: bool) -> Value:
        if self._deferred and key in self._deferred.puts:
            return unpack(self._deferred.puts[key][0])
        return await self._stubs.stored(key)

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
        if name not in self._flow_set.flows:
            raise FlowError("flow", f"the flow `{name}` cannot run: it is not published, or has errors")
        self._defer().callees[name] = self._flow_set.flows[name]
        return self._flow_set.flows[name]


async def _at_once(reply: Callable[[Call], Reply], call: Call) -> Reply:
    return reply(call)


class Simulation(Execution[SimulationPort]):
    """Afterwards it holds the `answer`, the `error`, and the `trace` that a journal row would be made from."""

    answer: Answer
    error: FlowError | None
    trace: Trace

    def __init__(self, simulator: Simulator, flow_set: FlowSet, simulated: SimulatedMessage, stubs: Stubs) -> None:
        flow = flow_set.main
        self.arrival, self.check_answer = Arrival(flow, simulated.incoming, id=simulated.id), None
        self.simulated, self.stubs, self.program = simulated, stubs, flow.program
        self.loop, self.watchdog = asyncio.get_running_loop(), simulator.watchdog
        self.limit = flow.program.time_limit(False) if stubs.live_reads else TIME_LIMIT
        self.port = SimulationPort(simulator, flow_set, simulated.seed, stubs)
        self.run = Run(flow.plan, self._new_token(), self.port)

    @property
    def rerun_data(self) -> RerunData:
        return self.trace.rerun_data or RerunData()

    async def _hold_correlation(self, key: str) -> None:
        found = await self.stubs.correlation(key)
        if found is None:
            raise correlations.refusal("unknown")
        self.run.token.correlation = {**found, "key": key}

    def _new_token(self) -> Token:
        simulated = self.simulated
        token = self.arrival.token(simulated.message, simulated.attempt, simulated.seed)
        token.delivery["version"] = simulated.version
        if simulated.now is not None:
            token.started = simulated.now
        return token

    def _will_retry(self, error: FlowError) -> bool:
        return will_retry(self.program, self.simulated.queued, self.simulated.attempt, error)

    async def _commit(self, answer: Answer, error: FlowError | None, trace: Trace) -> Answer:
        self.answer, self.error, self.trace = answer, error, trace
        return answer
