"""Finds out when a far end is back: by a probe, and then by one real message. Any number of workers may do this."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import NamedTuple

from flows.delivery.health import probes, table
from flows.delivery.health.outage import FlowState, Outage, Use
from flows.delivery.health.table import Name, Seen
from flows.delivery.queue.claims import Ask, Taken, claim_due, give_back
from flows.delivery.runtime.far_ends import setting_of
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import Snapshot
from flows.delivery.store.session import Session
from flows.models import Message
from flows.models.message import State
from tenants import revision

LOOK_SECONDS = 0.2
# After a look that found nothing to do.
_REST_SECONDS = 1.0
_CANDIDATES = 50


class _Work(NamedTuple):
    seen: Seen
    probe: Use | None
    trials: list[tuple[str, Taken]]


class Recovery:
    """`start` runs a message that has been claimed as a trial."""

    def __init__(self, node: Node, start: Callable[[str, Taken, bool], None]) -> None:
        self._node, self._start = node, start
        self._resting: dict[Name, tuple[int, float]] = {}
        self._revisions: dict[Name, int] = {}
        self._probes: set[asyncio.Task[None]] = set()

    async def look(self) -> None:
        node = self._node
        for name, watch in list(node.health.troubled.items()):
            version, until = self._resting.get(name, (0, 0.0))
            if watch.outage is None or not node.may_work() or (version == watch.version and monotonic() < until):
                continue
            if watch.outage.is_due(node.health.now) or self._revisions.get(name) != node.snapshot.revision:
                await self._tend(name, watch.version)

    async def _tend(self, name: Name, version: int) -> None:
        node = self._node
        self._revisions[name] = node.snapshot.revision
        # Serial, since a flow's `queue_concurrency` counts its trial too.
        work = await node.store.write(partial(_tend, name=name, snapshot=node.snapshot), serial=True)
        node.health.see(name, work.seen)
        if work.seen.version == version:
            self._resting[name] = version, monotonic() + _REST_SECONDS
        for flow, taken in work.trials:
            if node.stopping.is_set():
                await node.store.submit(give_back, [taken])
            else:
                self._start(flow, taken, True)
        if work.probe is not None:
            self._probes.add(task := asyncio.create_task(self._probe(name, work.probe)))
            task.add_done_callback(self._probes.discard)

    async def _probe(self, name: Name, use: Use) -> None:
        node, through = self._node, use.probe.connection
        if (tenant := node.snapshot.directory.tenants.get(name[0])) is None or not tenant.enabled:
            return
        connection = node.snapshot.connections.get((name[0], *through)) if through else None
        answers = await probes.answers(use.probe, node.client, tenant, connection)
        node.health.probed(name, use.flow, answers)


def _tend(session: Session, name: Name, snapshot: Snapshot) -> _Work:
    now, trials = session.now, []
    with table.changing(session, name) as (row, outage):
        is_current = snapshot.revision == revision.current()
        for flow in list(outage.flows) if is_current else ():
            _follow_changes(name, outage, flow, snapshot, now)
        blind = outage.take_blind_trial(now) if outage.paused_until <= now else None
        for flow, own in outage.flows.items() if outage.paused_until <= now else ():
            is_wanted = own.shut and own.waiting and (own is blind or (own.answers and own.trial_at(True) <= now))
            full_name = f"{name[0]}/{flow}"
            if own.shut and flow in outage.asked and snapshot.runs(full_name):
                trials += [(full_name, taken) for taken in _asked_trial(session, name, outage, flow, snapshot)]
            if is_wanted and snapshot.runs(full_name):
                trials += [(full_name, taken) for taken in _trial(session, name, own, snapshot, own is blind)]
        probe = outage.take_probe(now)
    return _Work(Seen(row.version, outage if row.outage else None), probe, trials)


def _follow_changes(name: Name, outage: Outage, flow: str, snapshot: Snapshot, now: float) -> None:
    own, full_name = outage.flows[flow], f"{name[0]}/{flow}"
    if not snapshot.runs(full_name):
        # It can send no trial. When it runs again it starts narrow, as any flow does.
        own.shut = False
    elif (setting := setting_of(snapshot.flows[full_name], snapshot)) != own.use.setting:
        outage.changed(flow, setting, now)
        table.wake(table.waiting_for(name, flow))
    elif own.forget_at < now:
        if _candidates(name, own, now):
            outage.still_used(flow, now)
        else:
            own.shut = False


def _trial(session: Session, name: Name, own: FlowState, snapshot: Snapshot, is_blind: bool) -> list[Taken]:
    """The oldest message goes first. Once a trial has failed, one that has not failed yet: the others may be bad.

    Bad ones come in runs, so the newest and the oldest take turns.
    """
    now = session.now
    if _is_trying(own, now):
        return []
    if not (candidates := _candidates(name, own, now)):
        own.waiting = False
        return []
    failed = own.failures + own.repeats
    attempts, seq = min(candidates, key=lambda each: (each[0] if failed else 0, -each[1] if failed % 2 else each[1]))
    if not is_blind and own.trial_at(attempts == 0) > now:
        return []
    return _take(session, name, own, snapshot, seq)


def _asked_trial(session: Session, name: Name, outage: Outage, flow: str, snapshot: Snapshot) -> list[Taken]:
    """The wish stands until the message has been taken, or has left the queue."""
    own, seq = outage.flows[flow], outage.asked[flow]
    state = Message.objects.filter(seq=seq).values_list("state", flat=True).first()
    if _is_trying(own, session.now):
        return []
    taken = _take(session, name, own, snapshot, seq) if state == State.WAITING else []
    if taken or state not in (State.WAITING, State.RUNNING):
        del outage.asked[flow]
    return taken


def _is_trying(own: FlowState, now: float) -> bool:
    return bool(own.trial) and Message.objects.filter(id=own.trial, state=State.RUNNING, due__gt=now).exists()


def _take(session: Session, name: Name, own: FlowState, snapshot: Snapshot, seq: int) -> list[Taken]:
    flow = snapshot.flows[f"{name[0]}/{own.use.flow}"]
    Message.objects.filter(seq=seq, state=State.WAITING).update(due=0, awaits=name[1])
    ask = Ask(flow.full_name, 1, flow.program.queue.concurrency, None if flow.canary else flow.version_id)
    taken = claim_due(session, ask)
    for each in taken:
        own.trial, each.awaits = each.id, name[1]
    return taken


def _candidates(name: Name, own: FlowState, now: float) -> list[tuple[int, int]]:
    """The attempts and the `seq` of some messages that wait for this far end."""
    waiting = table.waiting_for(name, own.use.flow)
    found = [waiting, waiting.reverse()]
    if own.use.always:
        due = Message.objects.filter(lane=f"{name[0]}/{own.use.flow}", due__lte=now)
        found += [due.order_by("due", "seq"), due.order_by("-due", "-seq")]
    return [each for messages in found for each in messages.values_list("attempts", "seq")[:_CANDIDATES]]
