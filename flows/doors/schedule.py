"""The schedule door: one message for each due instant, however many schedulers run."""

import asyncio
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from zoneinfo import ZoneInfo

from cronsim import CronSim
from django.db.models import Exists, OuterRef, TextField
from django.db.models.functions import Cast

from flows.delivery.arrival import Arrival
from flows.delivery.incoming import Incoming
from flows.delivery.queue.admission import Admission, admit, for_queue
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow, Snapshot
from flows.delivery.store.session import Session
from flows.language.program import Schedule
from flows.message.storage import pack
from flows.models import Flow, Message, ScheduleState
from tenants import revision

NEVER = float("inf")
# How soon to look again at a line whose last run is still going.
_OVERLAP_PAUSE = 0.5
_GOING = Message.objects.filter(due__isnull=False)


def instants_after(schedule: Schedule, zone: ZoneInfo, after: float) -> Iterator[float]:
    if schedule.every:
        count = int(after // schedule.every)
        while True:
            count += 1
            if count * schedule.every > after:
                yield count * schedule.every
    line, start = schedule.cron or "", datetime.fromtimestamp(after - 60, zone)
    seconds = sorted(CronSim(line, start).seconds)
    # cronsim allows for a change of the clocks only in a line of five fields, so the seconds are added here.
    for minute in CronSim(" ".join(line.split()[-5:]), start):
        yield from (due for second in seconds if (due := minute.timestamp() + second) > after)


def latest_due(schedule: Schedule, zone: ZoneInfo, after: float, now: float) -> float | None:
    """The last instant in (after, now]. The look back widens, so a long downtime is not walked instant by instant."""
    reach = 1.0
    while True:
        start = max(after, now - reach)
        latest = None
        for instant in instants_after(schedule, zone, start):
            if instant > now:
                break
            latest = instant
        if latest is not None or start == after:
            return latest
        reach *= 8


def tick(flow: ReadyFlow, schedule: Schedule, due: float) -> Admission:
    incoming = Incoming(
        "schedule",
        "application/json",
        b"{}",
        facts={"due": datetime.fromtimestamp(due, UTC).isoformat().replace("+00:00", "Z")},
        assigns=pack(dict(schedule.assigns)) if schedule.assigns else None,
        internal=True,
    )
    return for_queue(Arrival(flow, incoming))


class Scheduler:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._snapshot: Snapshot | None = None
        self._lines: dict[tuple[str, str], tuple[ReadyFlow, Schedule]] = {}
        self._wake_at: dict[tuple[str, str], float] = {}

    async def fire_due(self) -> None:
        node = self.node
        if node.unavailable() is not None:
            return
        if node.snapshot is not self._snapshot:
            snapshot = node.snapshot
            if ended := await node.store.read(_ended_lines, snapshot):
                await node.store.write(partial(_forget, ended, snapshot.revision))
            self._follow(snapshot)
        now = time.time()
        due = [key for key in self._lines if self._wake_at.get(key, 0.0) <= now]
        waits = await asyncio.gather(*(node.store.write(partial(_fire, *self._lines[key], key[1])) for key in due))
        for key, wait in zip(due, waits, strict=True):
            self._wake_at[key] = time.time() + wait
            node.announce(key[0])

    def _follow(self, snapshot: Snapshot) -> None:
        self._lines = {
            (full_name, _line_digest(flow, schedule)): (flow, schedule)
            for full_name, flow in snapshot.flows.items()
            if flow.tenant.enabled
            for schedule in flow.program.schedules
        }
        self._wake_at = {key: moment for key, moment in self._wake_at.items() if key in self._lines}
        self._snapshot = snapshot


def _line_digest(flow: ReadyFlow, schedule: Schedule) -> str:
    return sha256(pack([schedule.text, flow.program.timezone.key, dict(schedule.assigns)])).hexdigest()[:32]


def _digests(flow: ReadyFlow) -> set[str]:
    return {_line_digest(flow, schedule) for schedule in flow.program.schedules}


def _ended_lines(snapshot: Snapshot) -> list[int]:
    live = {full_name: _digests(flow) for full_name, flow in snapshot.flows.items()}
    return [
        pk
        for pk, tenant, name, line in ScheduleState.objects.values_list("pk", "tenant", "flow", "line")
        if line not in live.get(f"{tenant}/{name}", ()) and f"{tenant}/{name}" not in snapshot.broken
    ]


def _forget(ended: list[int], seen: int, _: Session) -> None:
    """A line that is published again has missed nothing. Its state stays only to mark a run that is still going."""
    if revision.current() == seen:
        states = ScheduleState.objects.filter(pk__in=ended)
        states.filter(~Exists(_GOING.filter(id=OuterRef("message")))).delete()
        states.update(line=Cast("pk", TextField()))


def _fire(flow: ReadyFlow, schedule: Schedule, line: str, session: Session) -> float:
    """Queue the line's latest due instant, unless that is done or must wait. Gives the seconds until the next look."""
    now, zone = session.now, flow.program.timezone
    if not Flow.objects.filter(live=flow.version_id, tenant__enabled=True).exists():
        return _OVERLAP_PAUSE
    state = _locked_state(flow, line, now)
    if (due := latest_due(schedule, zone, state.last_due, now)) is not None:
        if _is_going(flow, line):
            return _OVERLAP_PAUSE
        message = tick(flow, schedule, due)
        admit(session, [message])
        state.last_due, state.message = due, message.id
        state.save()
    return next(instants_after(schedule, zone, now), NEVER) - now


def fire_now(flow: ReadyFlow, schedule: Schedule, session: Session) -> bool:
    """Queue an extra run of the line, unless one is going. The line's next due run waits for this one."""
    line = _line_digest(flow, schedule)
    state = _locked_state(flow, line, session.now)
    if _is_going(flow, line):
        return False
    message = tick(flow, schedule, int(session.now))
    admit(session, [message])
    state.message = message.id
    state.save()
    return True


def _locked_state(flow: ReadyFlow, line: str, now: float) -> ScheduleState:
    names = {"tenant": flow.tenant.slug, "flow": flow.name, "line": line}
    ScheduleState.objects.bulk_create([ScheduleState(**names, last_due=now)], ignore_conflicts=True)
    return ScheduleState.objects.select_for_update().get(**names)


def _is_going(flow: ReadyFlow, line: str) -> bool:
    """The run to wait for is this line's own, or that of a line which a publication has replaced."""
    ours = ScheduleState.objects.filter(tenant=flow.tenant.slug, flow=flow.name)
    return _GOING.filter(id__in=ours.exclude(line__in=_digests(flow) - {line}).values("message")).exists()
