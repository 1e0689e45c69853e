"""What the roles of one process share, and the upkeep that keeps it current."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from django.conf import settings

from connectors import rates
from connectors.deadlines import Watchdog
from connectors.http.client import Client
from connectors.wire import NotNow, TurnWanted
from flows.delivery.health.monitor import Monitor
from flows.delivery.health.table import Name
from flows.delivery.runtime.first_writes import FirstWrites
from flows.delivery.runtime.snapshot import ReadyFlow, Snapshot, load_version, refreshed
from flows.delivery.store import sql
from flows.delivery.store.disk import DiskWatch, Level
from flows.delivery.store.session import Session
from flows.delivery.store.transaction import StoreError
from flows.delivery.store.writer import Store
from flows.models import Correlation
from tenants.directory import TenantView
from tenants.gate import DISK_FULL, STALE, Gate, Refusal

if TYPE_CHECKING:
    from flows.delivery.runtime.spans import Spans

log = logging.getLogger(__name__)
REFRESH_SECONDS = 0.2
STALE_SECONDS = 5.0


class Node:
    """`leases` holds the epoch of each message that runs here, `holds` the correlation of each closing delivery.

    `value_holders` has the delivery that holds each stored value, and `value_turns` the line of those that want it.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.loop = asyncio.get_running_loop()
        self.store = Store()
        self.disk = DiskWatch()
        self.health = Monitor(self.store, self.announce)
        self.first_writes = FirstWrites()
        self.gate = Gate(settings.FAREND_MEMORY_BUDGET)
        self.client = Client()
        self.client.reserve_turn = self._reserve_turn
        self.watchdog = Watchdog()
        self.stopping = asyncio.Event()
        self.lease: float = settings.FAREND_LEASE
        self.leases: dict[str, int] = {}
        self.holds: dict[str, int] = {}
        self.value_holders: dict[bytes, str] = {}
        self.value_turns: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self.queued_bytes: Counter[str] = Counter()
        self.due_flows: set[str] = set()
        self.work_arrived = asyncio.Event()
        self.roles: set[str] = set()
        self.spans: Spans | None = None
        self._refusals: Counter[tuple[str, str, str, str]] = Counter()
        self._fresh_until = time.monotonic() + STALE_SECONDS
        self._refreshing = asyncio.Lock()

    def unavailable(self) -> Refusal | None:
        """Why no new message may be taken."""
        return DISK_FULL if self.disk.level >= Level.FULL else STALE if self.is_out_of_touch() else None

    def is_out_of_touch(self) -> bool:
        """An outcome could not be recorded, or a revoked key might still pass."""
        return self.store.down or time.monotonic() > self._fresh_until

    def may_work(self) -> bool:
        """Whether messages may be taken from the queue."""
        return not self.is_out_of_touch() and self.disk.level < Level.EXHAUSTED

    def announce(self, full_name: str) -> None:
        """Spare this process's worker the wait for its next look at the queue."""
        self.due_flows.add(full_name)
        self.work_arrived.set()

    def let_go(self, message: str, epoch: int) -> None:
        """Stop renewing a lease, unless a later attempt in this process has the message by now."""
        if self.leases.get(message) == epoch:
            del self.leases[message]

    def count_refusal(self, tenant: str, flow: str, door: str, refusal: Refusal) -> None:
        # Callers choose these names, and must not be able to make a counter for each.
        if f"{tenant}/{flow}" not in self.snapshot.flows:
            tenant, flow = tenant if tenant in self.snapshot.directory.tenants else "", ""
        self._refusals[tenant, flow, door, refusal.reason] += 1

    async def version(self, tenant: TenantView, version_id: int) -> ReadyFlow:
        versions = self.snapshot.versions
        if version_id not in versions:
            versions[version_id] = await self.store.read(load_version, tenant, version_id)
        return versions[version_id]

    async def refresh(self) -> None:
        async with self._refreshing:
            self.snapshot = await self.store.read(refreshed, self.snapshot)
            self._fresh_until = time.monotonic() + STALE_SECONDS

    async def keep_up(self) -> None:
        """Runs until it is cancelled, since deliveries that finish during a shutdown need their leases too."""
        await asyncio.gather(
            repeat(self._follow_changes, REFRESH_SECONDS),
            repeat(self._recover, REFRESH_SECONDS),
            repeat(self.store.watch, 1.0),
            repeat(self._renew, self.lease / 4),
            repeat(self.tidy, 1.0),
        )

    async def tidy(self) -> None:
        self.client.close_idle()
        if not self.store.down:
            self.health.tidy()
        await self.client.resources.close_idle()
        if counts := self._refusals.copy():
            hour = time.time() // 3600 * 3600
            rows = [(hour, *key, count) for key, count in sorted(counts.items())]
            await self.store.write(lambda session: session.change(sql.ADD_REFUSALS, rows))
            self._refusals -= counts

    async def _follow_changes(self) -> None:
        now, revision, versions = await self.store.read(self._glance)
        if revision == self.snapshot.revision:
            self._fresh_until = time.monotonic() + STALE_SECONDS
        try:
            await self.health.refresh(now, versions)
        finally:
            if revision != self.snapshot.revision:
                await self.refresh()

    def _glance(self) -> tuple[float, int, dict[Name, int]]:
        """Much of what an idle process costs, so it takes one trip to a thread, and no ORM."""
        self.disk.look()
        session = Session()
        rows = session.query(sql.REVISION_AND_OUTAGES)
        revision = next((number for tenant, _, number in rows if tenant is None), 0)
        return session.now, revision, {(tenant, name): version for tenant, name, version in rows if tenant}

    async def _reserve_turn(self, wanted: TurnWanted) -> float:
        try:
            return await self.store.submit(_reserve_turns, wanted)
        except StoreError as error:
            raise NotNow("the rate limit cannot be kept while the database is unavailable", 0.0) from error

    async def _recover(self) -> None:
        if self.store.down:
            await self._renew()
            await self.store.probe()

    async def _renew(self) -> None:
        leases, holds, values = sorted(self.leases.items()), self.holds.copy(), sorted(self.value_holders.items())

        def renew(session: Session) -> None:
            until = session.now + self.lease
            session.change(sql.RENEW_LEASES, [(*lease, until) for lease in leases])
            session.change(sql.RENEW_VALUE_LOCKS, [(*held, until) for held in values])
            if holds:
                Correlation.objects.filter(pk__in=holds.values(), closer__in=holds).update(held_until=until)

        if leases or holds or values:
            await self.store.write(renew)


def _reserve_turns(session: Session, wanted: list[TurnWanted]) -> list[float]:
    return rates.reserve_all(session.now, wanted)


async def repeat(work: Callable[[], Awaitable[object]], seconds: float, until: asyncio.Event | None = None) -> None:
    """Do the work again and again, at once where it says that there is more. No failure ends the loop."""
    until = until or asyncio.Event()
    while not until.is_set():
        try:
            if await work() is True:
                continue
        except StoreError:
            pass  # The store has said why.
        except Exception:
            log.exception("Background work failed, and will be tried again.")
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds_to_tick(seconds)):
                await until.wait()


def seconds_to_tick(period: float) -> float:
    """About `period`. Waking costs more than most looks do, so all loops keep to the same ticks."""
    return 1.5 * period - (time.monotonic() + period / 2) % period
