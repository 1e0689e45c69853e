"""The port of a real delivery. Calls go out at once; puts, forks and cancellations wait for its commit."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from django.conf import settings

from connectors.calls import CallFailed, Reply, far_end_of
from connectors.connection import ConnectionView, anonymous
from connectors.executor import Executor
from flows.delivery.arrival import Arrival
from flows.delivery.attempt.locks import ValueLocks
from flows.delivery.ids import correlation_digest, seed_of, value_digest
from flows.delivery.incoming import Incoming
from flows.delivery.ledger.ledger import Ledger, unavailable
from flows.delivery.queue import correlations, values
from flows.delivery.queue.admission import Admission, for_queue
from flows.delivery.recording.record import Forked
from flows.delivery.runtime.far_ends import address_of
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store.transaction import StoreError
from flows.engine.errors import Conflict, FlowError
from flows.engine.limits import GATHER_FACTOR
from flows.engine.outline import Outline, outline_of
from flows.engine.places import FAULT
from flows.engine.plan import Plan
from flows.engine.port import Opening, Target
from flows.language.program import Program
from flows.language.token import Token
from flows.language.walk import walk
from flows.message.masking import Masker
from flows.message.storage import pack, unpack
from flows.message.values import Value
from flows.models import Correlation
from tenants.crypto import seal

if TYPE_CHECKING:
    from flows.delivery.runtime.node import Node


class Deferred:
    """What a delivery has asked for, to be done with its commit. `callees` are the other flows that it has run."""

    def __init__(self) -> None:
        self.puts: dict[str, tuple[bytes, float | None]] = {}
        self.reads: dict[str, bytes] = {}
        self.forked: list[Forked] = []
        self.forks: list[Admission] = []
        self.fault_forks: list[Admission] = []
        self.forked_bytes = 0
        self.cancels: list[bytes] = []
        self.opened: str | None = None
        self.opened_at: dict[str, str] = {}
        self.callees: dict[str, ReadyFlow] = {}


class FlowPort(Executor):
    """What a real delivery's port and a simulation's have in common."""

    _deferred: Deferred | None
    _flow: ReadyFlow
    # From then on nothing is stored, so nothing is locked.
    has_failed = False

    @property
    def deferred(self) -> Deferred | None:
        return self._deferred

    def scrub(self, failed: CallFailed) -> None:
        """Error pages echo the request, and flows pass `error` on to callers and to alerts."""
        if failed.reply is None or not self.tenant.secrets:
            return
        reply, clean = failed.reply, Masker(self._flow.mask_rules).without_secrets
        headers = [(name, clean(value.encode()).decode()) for name, value in reply.headers]
        failed.reply = Reply(reply.status, headers, clean(reply.body))
        failed.args = (clean(str(failed).encode()).decode(),)

    async def kv_put(self, key: str, value: Value, ttl: float | None) -> None:
        self._defer().puts[key] = (self._packed(value, "the value to store"), ttl)

    def settle_doubt(self, place: str, found: Reply | None, by: str) -> None:
        """Only a ledger raises CheckFirst."""

    async def start_over(self, key: str) -> None:
        """The steps are about to run again, after a Conflict about `key`."""
        self._deferred = None

    def _defer(self) -> Deferred:
        if self._deferred is None:
            self._deferred = Deferred()
        return self._deferred

    def _packed(self, value: Value, what: str) -> bytes:
        packed = pack(value)
        if len(packed) > self.max_size:
            raise FlowError("limit", f"{what} is larger than the ceiling of {self.max_size} bytes (max_size)")
        return packed

    def _note_fork(self, place: str, target: Target, token: Token) -> None:
        forked = Forked(place, target.subflow or target.flow, token.body.content_type, token.body.raw)
        self._defer().forked.append(forked)


class DeliveryPort(FlowPort):
    ledger: Ledger | None

    def __init__(self, node: "Node", flow: ReadyFlow, delivery: str, message: str, ledger: Ledger | None) -> None:
        super().__init__(node.client, flow.tenant, seed_of(message), 0.0, flow.policy.max_size, ledger)
        self._node = node
        self._flow = flow
        self._delivery = delivery
        self._message = message
        self._deferred = None
        self.locks: ValueLocks | None = None
        # How often each key, by its digest, has changed under this delivery.
        self._conflicts: Counter[bytes] | None = None

    def connection(self, connector: str, name: str) -> ConnectionView:
        found = (
            self._node.snapshot.connections.get((self.tenant.slug, connector, name)) if name else anonymous(connector)
        )
        if found is None:
            problem = f"the connection `{name}` to `{connector}` is gone, or cannot be used"
            raise FlowError("connection", problem, status=503, retryable=True)
        return found

    async def kv_get(self, place: str, key: str, for_update: bool) -> Value:
        deferred, digest = self._defer(), value_digest(self.tenant.slug, key)
        if key not in deferred.puts:
            locks = for_update and not self.has_failed
            packed = await (self._lock(key, digest) if locks else self._read(place, digest))
            if deferred.reads.setdefault(key, packed) != packed and locks:
                raise Conflict(key)
        # A branch that runs beside this one may have stored it meanwhile.
        return unpack(deferred.puts[key][0] if key in deferred.puts else packed)

    async def kv_put(self, key: str, value: Value, ttl: float | None) -> None:
        if (read := self._defer().reads.get(key)) is not None and not self.has_failed:
            digest = value_digest(self.tenant.slug, key)
            if await self._lock(key, digest) != read:
                raise Conflict(key)
            if self.ledger is not None and self._conflicts and digest in self._conflicts:
                self.ledger.insist()
        await super().kv_put(key, value, ttl)

    async def start_over(self, key: str) -> None:
        """After one conflict the value is only read again, since a cache is full by then. After more it is locked."""
        await super().start_over(key)
        conflicts = self._conflicts = self._conflicts or Counter()
        conflicts[value_digest(self.tenant.slug, key)] += 1
        if self.ledger is not None:
            await self.ledger.start_over()
        if locks := self.locks:
            again = sorted({*locks.held, *conflicts}) if conflicts.total() > 1 else []
            try:
                await self._node.store.submit(values.apply, locks.changes([]))
            except StoreError as error:
                raise unavailable(error) from error
            locks.forget()
            for digest in again:
                await self._take(digest)

    async def _read(self, place: str, digest: bytes) -> bytes:
        if self.locks and digest in self.locks.held:
            return self.locks.held[digest]
        is_stale = self._conflicts and digest in self._conflicts
        if self.ledger and not is_stale and (recalled := self.ledger.recall_read(place, digest)):
            return recalled.body
        try:
            packed = await self._node.store.read(values.stored_value, digest)
        except StoreError as error:
            raise unavailable(error) from error
        if self.ledger:
            self.ledger.note_read(place, digest, Reply(200, [], packed))
        return packed

    async def _lock(self, key: str, digest: bytes) -> bytes:
        if (packed := await self._take(digest)) is None:
            # It counts twice, so that the next run begins by taking its locks in order.
            self._conflicts = (self._conflicts or Counter()) + Counter([digest])
            raise Conflict(key)
        return packed

    async def _take(self, digest: bytes) -> bytes | None:
        self.locks = self.locks or ValueLocks(self._node, self.tenant.slug, self._delivery)
        try:
            return await self.locks.take(digest)
        except StoreError as error:
            raise unavailable(error) from error

    def settle_doubt(self, place: str, found: Reply | None, by: str) -> None:
        if self.ledger is not None:
            self.ledger.looked_up(place, found, by)

    def fork(self, place: str, target: Target, token: Token) -> None:
        flow, body = self._ready(target.flow), token.body
        incoming = Incoming(
            "fork",
            body.content_type,
            body.raw,
            token.request.header_pairs,
            query=token.request.query_string,
            params=token.request.params,
            assigns=self._packed(token.assigns, "the assigns of the fork") if token.assigns else None,
            correlation=pack(token.correlation) if token.correlation else None,
            subflow=target.subflow,
            parent=self._delivery,
            internal=body.options is not flow.program.read_options,
            scope=pack({"locals": token.locals, "error": token.error}) if token.locals or token.error else None,
        )
        self._count_forked(len(body.raw) + len(incoming.assigns or b""))
        queued = for_queue(Arrival(flow, incoming))
        far_ends = partial(self._far_ends, flow.program, target.subflow)
        is_first = self.ledger is None or self.ledger.first_fork(place, target.subflow or target.flow, far_ends)
        self._note_fork(place, target, token)
        if is_first:
            deferred = self._defer()
            (deferred.fault_forks if place.startswith(FAULT) else deferred.forks).append(queued)

    def _far_ends(self, program: Program, subflow: str | None) -> tuple[str, ...] | None:
        """Those that a fork can write to. None if only running it would tell."""
        found = set()
        for visit in walk(program, program.entry(subflow), self._program):
            if visit.footprint.writes and (visit.step.endpoint or visit.step.action):
                if (address := address_of(visit.step, self._ready(visit.program.name), self._node.snapshot)) is None:
                    return None
                found.add(far_end_of(*address))
        return tuple(sorted(found))

    def _count_forked(self, size: int) -> None:
        """Forks wait in memory for the commit. One for each item of a list in an assign would hold n² items."""
        deferred, ceiling = self._defer(), max(settings.FAREND_MEMORY_BUDGET, GATHER_FACTOR * self.max_size)
        deferred.forked_bytes += size
        if deferred.forked_bytes > ceiling:
            raise FlowError(
                "limit",
                f"the forks of this delivery carry more than {ceiling:,} bytes; each has the message and every assign, "
                "so leave a large assign behind by `with: {NAME: null}`",
            )

    async def open_correlation(self, place: str, opening: Opening) -> None:
        target, digest = opening.on_timeout, correlation_digest(self.tenant.slug, opening.key)
        row = Correlation(
            key=digest,
            tenant=self.tenant.slug,
            flow=self._flow.name,
            version_id=(self._ready(target.flow) if target and target.subflow else self._flow).version_id,
            message=self._message,
            opener=self._delivery,
            timeout_flow=target.flow if target else None,
            timeout_subflow=target.subflow if target else None,
            payload=seal(self._packed({"key": opening.key, "state": opening.state}, "the correlation's state")),
        )
        try:
            work = partial(correlations.open_correlation, new=row, seconds=opening.deadline)
            opened = await self._node.store.write(work)
        except StoreError as error:
            raise unavailable(error) from error
        if not opened:
            raise FlowError("correlation", "another message has this correlation open", status=409, outcome="rejected")
        deferred = self._defer()
        deferred.opened = deferred.opened or opening.key
        deferred.opened_at[opening.key] = place
        if digest in deferred.cancels:
            deferred.cancels.remove(digest)

    def cancel_correlation(self, key: str) -> None:
        # What an earlier attempt sent, with an answer or without, may still bring its reply.
        earlier = self.ledger.earlier if self.ledger else {}
        sent = self._defer().opened_at[key] in earlier or any(entry.kind == "intent" for entry in earlier.values())
        if not self.in_doubt and not sent:
            self._defer().cancels.append(correlation_digest(self.tenant.slug, key))

    def flow(self, name: str) -> tuple[Plan, dict[str, str]]:
        flow = self._ready(name)
        return flow.plan, flow.ctx

    def outline(self, subflow: str | None) -> Outline:
        return outline_of(self._flow.program, subflow, self._program)

    def _program(self, name: str) -> Program | None:
        try:
            return self._ready(name).program
        except FlowError:
            return None

    def _ready(self, name: str) -> ReadyFlow:
        if name == self._flow.name:
            return self._flow
        callees, full_name = self._defer().callees, f"{self.tenant.slug}/{name}"
        if name not in callees:
            snapshot = self._node.snapshot
            if full_name not in snapshot.flows:
                why = snapshot.broken.get(full_name, "it is not published")
                raise FlowError("flow", f"the flow `{name}` cannot run: {why}")
            callees[name] = snapshot.flows[full_name]
        return callees[name]
