"""Keeps a restored queue from repeating what the old installation went on to send after the backup."""

from collections import Counter
from functools import cache

from django.db.models import F, Q

from flows.delivery.causes import cause_in
from flows.delivery.versions import BrokenVersion, load_program
from flows.language.program import Program
from flows.models import Flow, Heartbeat, Message
from flows.models.message import Mode, State
from flows.monitoring.heartbeats import SILENT_SECONDS
from flows.publishing.repeats import exposed_writes

MARK = "restored from a backup"
REASON = f"{MARK}: it may have been sent after the backup was taken, and it has a write whose `idempotency` is none"


def hold(taken: float, everything: bool) -> tuple[int, Counter[str]]:
    """Make dead letters of the messages that workers were about to send, if their writes are unsafe to repeat.

    Gives how many were held, and by flow how many others with such writes are still queued.
    """
    queued = Message.objects.exclude(mode=Mode.SYNC).filter(state__in=(State.WAITING, State.RUNNING, State.BLOCKED))
    imminent = Q(state=State.RUNNING)
    if everything:
        imminent |= Q(state=State.WAITING)
    elif Heartbeat.objects.filter(role="worker", seen__gt=taken - SILENT_SECONDS).exists():
        imminent |= Q(state=State.WAITING, due__lte=taken)
    program = cache(_program)
    held, left = 0, Counter[str]()
    for tenant, flow, version_id in list(queued.values_list("tenant", "flow", "version_id").distinct()):
        versions: dict[str, int | None] = dict(Flow.objects.filter(tenant__slug=tenant).values_list("name", "live"))
        versions[flow] = version_id or versions.get(flow)
        if any(exposed_writes(flow, lambda name: program(versions.get(name)), MARK)):  # noqa: B023
            unsafe = queued.filter(lane=f"{tenant}/{flow}", version_id=version_id)
            held += unsafe.filter(imminent).update(
                state=State.DEAD,
                due=None,
                epoch=F("epoch") + 1,
                given_up=taken,
                outcome="failed",
                reason=REASON,
                cause=cause_in(REASON),
            )
            left[f"{tenant}/{flow}"] += unsafe.count()
    return held, +left


def _program(version_id: int | None) -> Program | None:
    """A version that cannot run sends nothing."""
    try:
        return load_program(version_id) if version_id else None
    except BrokenVersion:
        return None
