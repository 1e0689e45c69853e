"""A PostgreSQL session. It uses psycopg's libpq layer, which gives rows one by one and so can stop at the ceiling."""

import asyncio
import os
import ssl
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import Conninfo, ConnStatus, DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from connectors.bindings.base import Context
from connectors.standard.sql.database import LOST_AFTER, LOST_BEFORE, MOST_PREPARED, NO_SESSION, Result, TooLarge
from connectors.standard.sql.postgresql_values import ADAPTERS, parameter
from connectors.values import Value
from connectors.wire import ActionFailed, AnswerLost, NeverSent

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
_SETTINGS = (
    b"SET TimeZone = UTC; SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET extra_float_digits = 3;"
    b"SET standard_conforming_strings = on"
)
# So that the server drops a statement whose caller has given up. Before version 14, and on Windows, it cannot.
_WATCH_CALLER = b"SET client_connection_check_interval = '1s'"
_STALE_PLAN = "0A000"


async def connect(context: Context) -> "PostgreSQL":
    fields, secrets = context.connection.fields, context.connection.secrets
    port = fields.get("port", 5432)
    addresses = await context.addresses(fields["host"], port)
    with tempfile.NamedTemporaryFile(buffering=0) as authority:
        authority.write(secrets.get("ca_cert", "").encode())
        settings = _NOTHING_OF_THE_OPERATORS | {
            "host": ",".join([fields["host"]] * len(addresses)),
            "hostaddr": ",".join(addresses),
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
        await session.command(_SETTINGS)
        with suppress(ActionFailed):
            await session.command(_WATCH_CALLER)
    except BaseException:
        session.close()
        raise
    return session


class PostgreSQL:
    def __init__(self, connection: psycopg.AsyncConnection) -> None:
        self._connection = connection
        self._wire = connection.pgconn
        self._rows = Transformer(connection)
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._prepared: dict[str, tuple[bytes, list[int]]] = {}
        self._numbers = count(1)
        self._worn = False
        # Watched also while idle, so that a session that the server has ended is not used again. libpq closes its
        # descriptor without notice, so the loop gets one of its own.
        self._socket = os.dup(self._wire.socket)
        self._loop.add_reader(self._socket, self._read)

    @property
    def usable(self) -> bool:
        return not self._worn and self._wire.transaction_status == TransactionStatus.IDLE

    def close(self) -> None:
        if self._socket >= 0:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self._socket = -1
            self._wire.finish()

    async def run(self, text: str, values: Sequence[Value], writes: bool, ceiling: int) -> Result:
        known = text in self._prepared
        name, types = self._prepared[text] if known else await self._prepare(text)
        parameters = list(map(parameter, values, types))
        if not writes:
            await self.command(b"BEGIN READ ONLY")
        try:
            self._wire.send_query_prepared(name, parameters)
            self._wire.set_single_row_mode()
            result = await self._result(ceiling)
        except psycopg.OperationalError as error:
            raise AnswerLost(LOST_AFTER, str(error).strip()) from error
        except ActionFailed as failed:
            # The table may have changed since the statement was prepared.
            del self._prepared[text]
            await self._end_reading()
            if known and failed.code == _STALE_PLAN and self.usable:
                return await self.run(text, values, writes, ceiling)
            raise
        await self._end_reading()
        return result

    async def command(self, text: bytes) -> None:
        try:
            self._wire.send_query(text)
            await self._answer()
        except psycopg.OperationalError as error:
            raise NeverSent(LOST_BEFORE, str(error).strip()) from error

    async def _end_reading(self) -> None:
        if self._wire.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            await self.command(b"ROLLBACK")

    async def _prepare(self, text: str) -> tuple[bytes, list[int]]:
        number = next(self._numbers)
        name, self._worn = b"farend_%d" % number, number >= MOST_PREPARED
        try:
            self._wire.send_prepare(name, text.encode())
            await self._answer()
            self._wire.send_describe_prepared(name)
            described = await self._answer()
        except psycopg.OperationalError as error:
            raise NeverSent(LOST_BEFORE, str(error).strip()) from error
        self._prepared[text] = name, [described.param_type(index) for index in range(described.nparams)]
        return self._prepared[text]

    async def _result(self, ceiling: int) -> Result:
        rows: list[Sequence[Value]] = []
        size = 0
        await self._flush()
        while (part := await self._next()) is not None and part.status == ExecStatus.SINGLE_TUPLE:
            size += sum(len(part.get_value(0, index) or b"") + 4 for index in range(part.nfields)) + 2
            if size > ceiling:
                raise TooLarge(ceiling)
            self._rows.set_pgresult(part, set_loaders=not rows)
            rows += self._rows.load_rows(0, 1, tuple)
        last = await self._last(part)
        columns = [(last.fname(index) or b"").decode() for index in range(last.nfields)]
        return Result(columns, rows, last.command_tuples or 0)

    async def _answer(self) -> PGresult:
        await self._flush()
        return await self._last(await self._next())

    async def _last(self, part: PGresult | None) -> PGresult:
        """Reads on until the server is ready again: a deferred constraint fails after the statement has succeeded."""
        assert part is not None
        while part.status != ExecStatus.FATAL_ERROR and (following := await self._next()) is not None:
            part = following
        if part.status != ExecStatus.FATAL_ERROR:
            return part
        state, reason = part.error_field(DiagnosticField.SQLSTATE), part.error_field(DiagnosticField.MESSAGE_PRIMARY)
        if state is None or reason is None:
            raise psycopg.OperationalError(part.error_message.decode(errors="replace"))
        with suppress(psycopg.OperationalError):
            while await self._next() is not None:
                pass
        raise ActionFailed(state.decode(), reason.decode(errors="replace"))

    async def _next(self) -> PGresult | None:
        while self._socket >= 0 and self._wire.is_busy():
            await self._wait()
        if self._socket < 0:
            raise psycopg.OperationalError("the server closed the connection")
        return self._wire.get_result()

    async def _flush(self) -> None:
        while self._wire.flush():
            self._loop.add_writer(self._socket, self._wake)
            await self._wait()
            if self._socket >= 0:
                self._loop.remove_writer(self._socket)

    def _wait(self) -> asyncio.Future[None]:
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _read(self) -> None:
        with suppress(psycopg.OperationalError):
            self._wire.consume_input()
        if self._wire.status != ConnStatus.OK:
            self.close()
        self._wake()
