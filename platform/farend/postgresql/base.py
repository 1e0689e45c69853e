"""Django's PostgreSQL backend, which keeps nothing in the server's session if a pooler stands in between.

A pooler such as PgBouncer may give each transaction another session, which other processes use too.
"""

from typing import Any

from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus


class DatabaseWrapper(base.DatabaseWrapper):
    behind_pooler = False

    def init_connection_state(self) -> None:
        raw = self.connection
        with self.wrap_database_errors:
            # A pooler has no one process of the server to name at the login, and makes a number up.
            self.behind_pooler = raw.execute("SELECT pg_backend_pid()").fetchone()[0] != raw.info.backend_pid
        if self.behind_pooler:
            # psycopg numbers its prepared statements, so a name could there stand for another's statement.
            raw.prepare_threshold = None
        super().init_connection_state()

    def chunked_cursor(self) -> Any:
        self.ensure_connection()
        if self.behind_pooler and self.connection.info.transaction_status == TransactionStatus.IDLE:
            return self.cursor()
        return super().chunked_cursor()
