"""Runs services side by side in one process, until a signal asks them to finish."""

import asyncio
import gc
import logging
import resource
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import uvloop
from django.conf import settings
from django.db import connection

from farend import supervisor
from flows.delivery import recovery
from flows.delivery.retention import FULL_DISK_SWEEP_SECONDS, make_room, schedule_sweep
from flows.delivery.runtime import canary
from flows.delivery.runtime.node import Node, repeat
from flows.delivery.runtime.snapshot import Snapshot, refreshed
from flows.delivery.store.session import speed_up_binding
from flows.delivery.store.transaction import StoreError
from flows.delivery.timeouts import reconcile
from flows.delivery.worker import Worker
from flows.doors.schedule import Scheduler
from flows.monitoring import alerts, heartbeats, rollups
from flows.monitoring.incidents import lookout

log = logging.getLogger(__name__)
# Returns once `node.stopping` is set and its own deliveries have finished.
Service = Callable[[Node], Coroutine[Any, Any, None]]


async def worker(node: Node) -> None:
    node.roles.add("worker")
    work = Worker(node)
    await asyncio.gather(
        work.serve(), repeat(recovery.Recovery(node, work.start).look, recovery.LOOK_SECONDS, node.stopping)
    )


async def scheduler(node: Node) -> None:
    node.roles.add("scheduler")
    await repeat(Scheduler(node).fire_due, 0.2, node.stopping)


async def reconciler(node: Node) -> None:
    sender, watch = alerts.Alerts(node), lookout.Lookout(node)

    async def tend_incidents() -> None:
        await watch.look()
        await sender.send_incidents()

    await asyncio.gather(
        repeat(partial(reconcile, node), 0.6, node.stopping),
        repeat(partial(canary.watch, node), canary.WATCH_SECONDS, node.stopping),
        repeat(sender.send_dead_letters, alerts.LOOK_SECONDS, node.stopping),
        repeat(tend_incidents, lookout.look_seconds(), node.stopping),
    )


async def _pulse() -> None:
    supervisor.pulse()


async def _keep_up(node: Node) -> None:
    await asyncio.gather(
        repeat(_pulse, 0.4),
        node.keep_up(),
        node.store.share_the_load(),
        repeat(partial(make_room, node), FULL_DISK_SWEEP_SECONDS, node.stopping),
        repeat(partial(rollups.flush, node), rollups.FLUSH_SECONDS),
        repeat(partial(lookout.look_at_disk, node), lookout.look_seconds()),
        repeat(partial(heartbeats.beat, node), heartbeats.BEAT_SECONDS),
    )


def run(*services: Service) -> None:
    schedule_sweep()
    snapshot = refreshed(None)
    connection.close()
    # Each delivery in flight needs two sockets, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Deliveries free their objects by counting. Looking for cycles at the default pace would cost a tenth of the time.
    gc.freeze()
    gc.set_threshold(20_000)
    # The writer needs the interpreter for moments between its statements, and every delivery waits for the writer.
    sys.setswitchinterval(0.0002)
    speed_up_binding()
    uvloop.run(_serve(snapshot, services))


async def _serve(snapshot: Snapshot, services: Sequence[Service]) -> None:
    node = Node(snapshot)
    await node.store.read(node.disk.look)
    if settings.FAREND_TRACING:
        from flows.delivery.runtime.spans import Spans

        node.spans = Spans()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, node.stopping.set)
    upkeep = asyncio.create_task(_keep_up(node))
    tasks = [asyncio.create_task(service(node)) for service in services]
    # A service that ends by itself has failed. The others finish their work, and the process then says so.
    await asyncio.wait([*tasks, asyncio.create_task(node.stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
    node.stopping.set()
    ended, late = await asyncio.wait(tasks, timeout=settings.FAREND_SHUTDOWN_GRACE)
    if late:
        log.warning("Deliveries were still running at the end of FAREND_SHUTDOWN_GRACE; they count as crashed.")
    if node.store.owed:
        await asyncio.wait(node.store.owed, timeout=3)
    with suppress(StoreError):
        await node.tidy()
    upkeep.cancel()
    node.roles.clear()
    with suppress(StoreError):
        await asyncio.gather(rollups.flush(node), heartbeats.beat(node))
    if node.spans is not None:
        node.spans.close()
    await node.client.resources.close_idle(0)
    for task in ended:
        task.result()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)
