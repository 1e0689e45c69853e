"""A PostgreSQL session, with the server itself or through a pooler.

A pooler such as PgBouncer may give each transaction another of the server's sessions, which other clients use too.
Behind one, a statement is therefore prepared, and has its settings, within its own transaction.
"""

import os
import re
import ssl
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from time import monotonic
from typing import NamedTuple

import psycopg
from psycopg.pq import Conninfo, TransactionStatus

from connectors.bindings.base import Context
from connectors.standard.sql.database import (
    LONGEST_LIFE,
    LOST_AFTER,
    LOST_BEFORE,
    MOST_PREPARED,
    NO_SESSION,
    PartlyDone,
    Result,
    Unseen,
)
from connectors.standard.sql.postgresql_link import Link
from connectors.standard.sql.postgresql_types import Types
from connectors.standard.sql.postgresql_values import ADAPTERS, parameter
from connectors.standard.sql.statements import Statement
from connectors.values import Value
from connectors.wire import ActionFailed, AnswerLost, NeverSent

PORT = 5432
_NO_FILE = os.path.join(os.devnull, "none")
# What is left unset, libpq takes from PG* variables, from files in the operator's home, or from Kerberos.
_NOTHING_OF_THE_OPERATORS = {
    **{each.keyword.decode(): each.compiled.decode() for each in Conninfo.get_defaults() if each.compiled is not None},
    **dict.fromkeys(("passfile", "sslcert", "sslkey", "sslcrl"), _NO_FILE),
    "sslcrldir": "",
    "gssencmode": "disable",
    "require_auth": "none,password,md5,scram-sha-256",
    "client_encoding": "UTF8",
    "application_name": "farend",
    "connect_timeout": "60",
}
# PgBouncer remembers these for each of its clients.
_TRACKED = (b"TimeZone = UTC", b"DateStyle = ISO", b"standard_conforming_strings = on")
_SETTINGS = (*_TRACKED, b"IntervalStyle = iso_8601", b"extra_float_digits = 3", b"search_path = DEFAULT")
_LOCAL_SETTINGS = b"".join(b"; SET LOCAL " + setting for setting in _SETTINGS)
# So that the server drops a statement whose caller has given up. Before version 14, and on Windows, it cannot.
_WATCH_CALLER = b"SET client_connection_check_interval = '1s'"
_TIDY_UP = b"RESET ALL; RESET ROLE; DISCARD TEMP; SELECT pg_advisory_unlock_all(); COMMIT"
# The table has changed since the statement was prepared, or something has deallocated the statement.
_STALE = frozenset({"0A000", "42804", "42883", "26000"})
_NOT_IN_A_TRANSACTION, _NOT_PERMITTED = "25001", "42501"
_MAY_COMMIT = rb"""
    SELECT 1 FROM pg_catalog.pg_proc
    WHERE prokind = 'p' AND strpos(lower($1), lower(proname)) > 0 AND prosrc ~* '\m(commit|rollback|call)\M'
"""
# Every transaction holds a lock on its own id. Any user may see that, unlike the times in pg_stat_activity.
_OPEN_TRANSACTIONS = b"""
    SELECT pid || ':' || virtualxid FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
    UNION ALL SELECT transaction::text FROM pg_catalog.pg_prepared_xacts WHERE database = current_database()
    UNION ALL SELECT NULL WHERE pg_is_in_recovery()
"""


class _Plan(NamedTuple):
    """Without a `name` it is sent as text. `commits` is for a procedure that may end its own transaction."""

    name: bytes
    types: list[int]
    commits: bool


async def connect(context: Context, address: str, port: int) -> "PostgreSQL":
    fields, secrets = context.connection.fields, context.connection.secrets
    with tempfile.NamedTemporaryFile(buffering=0) as authority:
        authority.write(secrets.get("ca_cert", "").encode())
        settings = _NOTHING_OF_THE_OPERATORS | {
            "host": fields["host"],
            "hostaddr": address,
            "port": str(port),
            "dbname": fields["database"],
            "user": fields["user"],
            "password": secrets.get("password", ""),
            "sslmode": "disable" if fields["tls"] == "none" else "verify-full",
            "sslrootcert": authority.name
            if "ca_cert" in secrets
            else ssl.get_default_verify_paths().cafile or _NO_FILE,
        }
        try:
            conninfo = psycopg.conninfo.make_conninfo("", **settings)
            connection = await psycopg.AsyncConnection.connect(conninfo, context=ADAPTERS)
        except psycopg.Error as error:
            raise NeverSent(NO_SESSION, " ".join(str(error).split())) from error
    session = PostgreSQL(connection)
    try:
        await session.set_up()
    except BaseException:
        session.close()
        raise
    return session


class PostgreSQL:
    def __init__(self, connection: psycopg.AsyncConnection) -> None:
        self._link = Link(connection)
        self._wire = self._link.wire
        self._types = Types(connection.adapters)
        self._plans: dict[str, _Plan] = {}
        self._names: set[bytes] = set()
        self._pooled = False
        self._ends = monotonic() + LONGEST_LIFE

    @property
    def usable(self) -> bool:
        is_idle = self._wire.transaction_status == TransactionStatus.IDLE
        return is_idle and len(self._names) < MOST_PREPARED and monotonic() < self._ends

    def close(self) -> None:
        self._link.close()

    async def set_up(self) -> None:
        with _nothing_sent():
            # A pooler has no one process of the server to name at the login, and makes a number up.
            [[process]] = await self._link.select(b"SELECT pg_backend_pid()")
            self._pooled = process != self._wire.backend_pid
            await self._link.command(b";".join(b"SET " + each for each in (_TRACKED if self._pooled else _SETTINGS)))
            if not self._pooled:
                with suppress(ActionFailed):
                    await self._link.command(_WATCH_CALLER)

    async def is_read_only(self) -> bool:
        with _nothing_sent():
            return await self._link.select(b"SHOW transaction_read_only") == [("on",)]

    async def open_transactions(self, context: Context) -> set[str]:
        try:
            with _nothing_sent():
                names = {name for [name] in await self._link.select(_OPEN_TRANSACTIONS)}
        except ActionFailed as failed:
            if failed.code == _NOT_PERMITTED:
                raise Unseen(failed.reason) from failed
            raise
        if None in names:
            raise Unseen("the server is a standby, and they are open on its primary")
        return names

    async def run(self, statement: Statement, values: Sequence[Value], writes: bool, context: Context) -> Result:
        known = self._plans.get(statement.text)
        try:
            result = await self._run(statement, known, values, writes, context)
        except ActionFailed as failed:
            self._plans.pop(statement.text, None)
            await self._roll_back(statement)
            if known and failed.code in _STALE and self.usable and not isinstance(failed, PartlyDone):
                return await self.run(statement, values, writes, context)
            raise
        if not writes:
            await self._roll_back(statement)
        return result

    async def _run(
        self, statement: Statement, plan: _Plan | None, values: Sequence[Value], writes: bool, context: Context
    ) -> Result:
        with _nothing_sent():
            if self._pooled or not writes:
                # This is also where a call waits for a pooler to have a session free.
                begin = b"BEGIN" if writes else b"BEGIN READ ONLY"
                await self._link.command(begin + _LOCAL_SETTINGS if self._pooled else begin)
            plan = plan or await self._prepare(statement)
            parameters = [parameter(value, self._types[oid]) for value, oid in zip(values, plan.types, strict=True)]
            commits = writes and plan.commits and not await self.is_read_only()
            if commits and self._pooled:
                await self._link.command(b"ROLLBACK")
        if writes:
            await context.about_to_send()
        if self._link.closed:
            raise NeverSent(LOST_BEFORE)
        send = partial(self._send, statement, plan, parameters, context.ceiling)
        try:
            return await (self._commit(send, statement) if writes and self._in_transaction else send())
        except psycopg.OperationalError as error:
            raise AnswerLost(LOST_AFTER, str(error).strip()) from error
        except ActionFailed as failed:
            if commits:
                raise PartlyDone(failed.code, failed.reason) from failed
            raise

    async def _commit(self, send: Callable[[], Awaitable[Result]], statement: Statement) -> Result:
        try:
            with _nothing_sent("the connection to the database was lost before the commit was sent"):
                result = await send()
        except ActionFailed as failed:
            if failed.code != _NOT_IN_A_TRANSACTION:  # such as VACUUM
                raise
            await self._link.command(b"ROLLBACK")
            return await send()
        await self._end(b"COMMIT", statement)
        return result

    async def _send(self, statement: Statement, plan: _Plan, parameters: list[bytes | None], ceiling: int) -> Result:
        if plan.name:
            self._wire.send_query_prepared(plan.name, parameters)
        else:
            self._wire.send_query_params(statement.text.encode(), parameters, plan.types)
        return await self._link.result(ceiling)

    async def _prepare(self, statement: Statement) -> _Plan:
        text = statement.text.encode()
        # Named by its text, so that a name can never stand for another statement, whoever prepared it.
        name = b"" if self._pooled else b"farend_" + sha256(text).hexdigest()[:48].encode()
        if name in self._names:
            await self._forget(name)
        types, columns = await self._link.prepare(name, text)
        if name:
            self._names.add(name)
        await self._types.learn({*types, *columns}, self._link)
        commits = statement.verb in ("CALL", "DO") and bool(
            re.search(r"(?i)\b(commit|rollback)\b", statement.text) or await self._link.select(_MAY_COMMIT, text)
        )
        plan = _Plan(name, types, commits)
        if name:
            self._plans[statement.text] = plan
        return plan

    async def _forget(self, name: bytes) -> None:
        self._names.remove(name)
        if await self._link.select(b"SELECT 1 FROM pg_catalog.pg_prepared_statements WHERE name = $1", name):
            await self._link.command(b"DEALLOCATE " + name)

    @property
    def _in_transaction(self) -> bool:
        return self._wire.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    async def _roll_back(self, statement: Statement) -> None:
        """If that fails, the session is not `usable`, and closing it does as much."""
        if self._in_transaction:
            with suppress(ActionFailed, psycopg.OperationalError):
                await self._end(b"ROLLBACK", statement)

    async def _end(self, verb: bytes, statement: Statement) -> None:
        if self._pooled and statement.leaves_state:
            # The chained transaction keeps the pooler from handing the server's session on before it is tidy.
            await self._link.command(verb + b" AND CHAIN")
            with suppress(ActionFailed, psycopg.OperationalError):
                await self._link.command(_TIDY_UP)
        else:
            await self._link.command(verb)


@contextmanager
def _nothing_sent(message: str = LOST_BEFORE) -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError as error:
        raise NeverSent(message, str(error).strip()) from error
    except ActionFailed as failed:
        # The server or the pooler has ended the session.
        if failed.code.startswith(("08", "57P")):
            raise NeverSent(message, str(failed)) from failed
        raise
