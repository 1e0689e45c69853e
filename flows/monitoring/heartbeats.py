"""Each process says every few seconds which roles it runs."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from django.db.models import Count, Max, Q

from flows.delivery.runtime.node import Node
from flows.delivery.store import sql
from flows.delivery.store.handover import process_name
from flows.delivery.store.session import Session
from flows.models import Heartbeat

BEAT_SECONDS = 5.0
SILENT_SECONDS = 20.0
# Each role, with the command that runs it alone.
ROLES = {
    "web": "run_web",
    "worker": "run_worker",
    "scheduler": "run_scheduler",
    "files": "run_files",
    "grpc": "run_grpc",
    "triggers": "run_triggers",
    "jobs": "qcluster",
}


class RoleState(NamedTuple):
    role: str
    command: str
    processes: int
    silence: float | None


async def beat(node: Node) -> None:
    if not node.store.down:
        await node.store.write(partial(record, roles=sorted(node.roles)))


def record(session: Session, roles: Collection[str]) -> None:
    """Without roles, the process says that it has stopped."""
    process = process_name()
    if roles:
        session.change(sql.PUT_HEARTBEATS, [(process, role, session.now) for role in roles])
    else:
        Heartbeat.objects.filter(process=process).delete()


def role_states(now: float) -> list[RoleState]:
    rows = Heartbeat.objects.values_list("role").annotate(
        alive=Count("pk", filter=Q(seen__gt=now - SILENT_SECONDS)), latest=Max("seen")
    )
    known = {role: (alive, max(0.0, now - latest)) for role, alive, latest in rows}
    return [RoleState(role, command, *known.get(role, (0, None))) for role, command in ROLES.items()]
