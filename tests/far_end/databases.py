"""A database of a test's own, on the server that TEST_POSTGRESQL_URL or TEST_MARIADB_URL names."""

import asyncio
import os
import secrets
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

DEFAULTS = {"postgresql": "postgres://root@127.0.0.1:5432/postgres", "mariadb": "mysql://root@127.0.0.1:3306/mysql"}


class Database:
    """It is made on entering and dropped on leaving. The server must be on 127.0.0.1."""

    def __init__(self, engine, url=None, name=None):
        self.engine = engine
        self.variable = f"TEST_{engine.upper()}_URL"
        self.server = urlsplit(url or os.environ.get(self.variable, DEFAULTS[engine]))
        self.port = self.server.port
        self.name = name or f"farend_sql_{secrets.token_hex(6)}"

    @property
    def absence(self):
        try:
            socket.create_connection(("127.0.0.1", self.port), 2).close()
        except OSError:
            return f"no {self.engine} server answers on port {self.port}; start one, or set {self.variable}"
        return None

    def options(self, **changed):
        """For `farend connection add`."""
        fields = {"engine": self.engine, "host": "127.0.0.1", "port": self.port, "database": self.name}
        fields |= {"user": self.server.username, "tls": "none"} | changed
        password = ["--secret", f"password={self.server.password}"] if self.server.password else []
        return [*(part for name, value in fields.items() for part in ("--set", f"{name}={value}")), *password]

    def session(self, name=None):
        return (_PostgreSQL if self.engine == "postgresql" else _MariaDB)(self.server, name or self.name)

    def run(self, *statements, name=None):
        """The rows of the last."""
        session = self.session(name)
        try:
            return [session.run(statement) for statement in statements][-1]
        finally:
            session.close()

    @contextmanager
    def plain_user(self):
        """Gives a name. That user may read and change the tables that exist by now, and nothing else."""
        user, postgres = f"{self.name}_user", self.engine == "postgresql"
        account = user if postgres else f"{user}@'127.0.0.1'"
        tables = "ALL TABLES IN SCHEMA public" if postgres else f"{self.name}.*"
        self.run(f"CREATE USER {account}", f"GRANT SELECT, INSERT, UPDATE ON {tables} TO {account}")
        try:
            yield user
        finally:
            self.run(*[f"DROP OWNED BY {account}"] * postgres, f"DROP USER {account}")

    def __enter__(self):
        charset = "CHARACTER SET utf8mb4" if self.engine == "mariadb" else "ENCODING UTF8 TEMPLATE template0"
        self.run(f"CREATE DATABASE {self.name} {charset}", name=self.server.path[1:])
        return self

    def __exit__(self, *_):
        force = "WITH (FORCE)" if self.engine == "postgresql" else ""
        self.run(f"DROP DATABASE {self.name} {force}", name=self.server.path[1:])


class _PostgreSQL:
    def __init__(self, server, name):
        import psycopg

        self._connection = psycopg.connect(server._replace(path=name).geturl(), autocommit=True, client_encoding="UTF8")
        self.close = self._connection.close

    def run(self, statement):
        cursor = self._connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


class _MariaDB:
    def __init__(self, server, name):
        import asyncmy

        async def connect():
            account = {"user": server.username, "password": server.password or ""}
            return await asyncmy.connect(host="127.0.0.1", port=server.port, database=name, autocommit=True, **account)

        self._runner = asyncio.Runner()
        self._connection = self._runner.run(connect())

    def run(self, statement):
        async def rows():
            async with self._connection.cursor() as cursor:
                await cursor.execute(statement)
                return list(await cursor.fetchall() or ())

        return self._runner.run(rows())

    def close(self):
        self._runner.run(self._connection.ensure_closed())
        self._runner.close()
