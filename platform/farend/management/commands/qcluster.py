import multiprocessing
import time
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, InterfaceError, connection
from django_q.management.commands import qcluster

from farend.supervisor import pulse
from flows.delivery.store.session import writing
from flows.monitoring import heartbeats


class Command(qcluster.Command):
    help = "Run the background jobs, such as retention and bulk retries."

    def handle(self, *args: Any, **options: Any) -> None:
        super().handle(*args, **options)
        due = 0.0
        while multiprocessing.active_children():
            if time.monotonic() >= due:
                _beat("jobs")
                due = time.monotonic() + heartbeats.BEAT_SECONDS
            pulse()
            time.sleep(0.2)
        _beat()


def _beat(*roles: str) -> None:
    with suppress(DatabaseError, InterfaceError), writing() as session:
        heartbeats.record(session, roles)
    connection.close_if_unusable_or_obsolete()
