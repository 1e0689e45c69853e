import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.conf import settings
from django.core.management.commands import migrate
from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper

from flows.delivery.store.shrinking import make_shrinkable
from tenants.crypto import check_fingerprint
from tenants.management.database import missing_migrations

ADVISORY_LOCK = int.from_bytes(b"farend")


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Make nodes that start together take turns. Either lock ends with its process."""
    if connection.vendor == "postgresql":
        with closing(connection.copy()) as holder, closing(connection):
            _lock(holder)
            yield
    else:
        folder = os.open(settings.FAREND_HOME, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


def _lock(holder: BaseDatabaseWrapper) -> None:
    """The lock is a transaction's, since behind a pooler a session's would stay with the pooler for good.

    Those who wait hold no session meanwhile, so that they cannot use up the pooler's.
    """
    holder.set_autocommit(False)
    with holder.cursor() as cursor:
        while True:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [ADVISORY_LOCK])
            if cursor.fetchone()[0]:
                return
            holder.rollback()
            time.sleep(0.1)


class Command(migrate.Command):
    help = "Create the keys and the database, or bring the database up to date."

    def get_check_kwargs(self, options: dict[str, Any]) -> dict[Any, Any]:
        # The other checks import every admin page.
        return {"databases": [options["database"]], "tags": ["database", "models"]}

    def handle(self, *args: Any, **options: Any) -> None:
        with one_at_a_time():
            super().handle(*args, **options)
            if not missing_migrations():
                check_fingerprint()
                if not (options["plan"] or options["check_unapplied"]):
                    make_shrinkable()
