"""A nearly full disk under this machine's home folder."""

import shutil
import socket
from collections.abc import Iterator

from django.conf import settings
from django.db import connection

from flows.models import Incident
from flows.models.monitoring import HOUR
from flows.monitoring.incidents.table import Change, Finding, Look
from tenants.models import Tenant

KIND = Incident.Kind.DISK
# It has recovered only with so much more room, so that a disk at the limit stays one incident.
_MARGIN = 1.25
# On a small disk a share would warn too late, when messages are refused already.
_LITTLE = 512 * 2**20


def changes(look: Look) -> Iterator[Change]:
    """Another machine's incident is left to it, until it has been silent for an hour."""
    # SQLite has one disk, whatever name a container gets at each start.
    machine = "the server" if connection.vendor == "sqlite" else socket.gethostname()
    rows = look.current(KIND).items()
    others = [key for key, row in rows if row.subject != machine and not row.cleared and row.changed > look.now - HOUR]
    return look.changes(KIND, _findings(look, machine), leave=others)


def _findings(look: Look, machine: str) -> Iterator[Finding]:
    if not settings.FAREND_HOME.exists():  # A node may have its keys and its database elsewhere.
        return
    usage, row = shutil.disk_usage(settings.FAREND_HOME), look.current(KIND).get(("", machine))
    # As `df` counts: without what the file system keeps for root.
    size = usage.used + usage.free
    share = max(size * settings.FAREND_ALERT_DISK_PERCENT / 100, min(_LITTLE, size / 3))
    least = max(min(share, settings.FAREND_ALERT_DISK_FREE), 2 * (settings.FAREND_DISK_RESERVE or 0))
    if usage.free < least * (_MARGIN if row else 1):
        free = f"{usage.free / 2**30:.1f} GiB" if usage.free >= 2**30 else f"{usage.free / 2**20:.0f} MiB"
        reason = f"The disk of {machine} is nearly full: {free} ({usage.free / size:.0%}) is free"
        for tenant in ["", *Tenant.objects.filter(enabled=True).exclude(alert_flow="").values_list("slug", flat=True)]:
            yield Finding(tenant, machine, [], reason, row.since if row else look.now, True)
