"""A MariaDB session. Every statement is prepared on the server, so no value is ever written into its text."""

import asyncio
import random
import secrets
import ssl
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from time import monotonic
from typing import Any

from asyncmy.connection import Connection, MySQLResult, PreparedStatement
from asyncmy.constants import CLIENT, SERVER_STATUS
from asyncmy.errors import MySQLError
from asyncmy.protocol import FieldDescriptorPacket, MysqlPacket

from connectors.bindings.base import Context
from connectors.standard.sql.database import (
    LONGEST_LIFE,
    LOST_AFTER,
    LOST_BEFORE,
    MOST_PREPARED,
    NO_SESSION,
    PartlyDone,
    Result,
    TooLarge,
    Unseen,
)
from connectors.standard.sql.mariadb_values import column, parameter, value_of
from connectors.standard.sql.statements import Statement
from connectors.values import Value
from connectors.wire import ActionFailed, AnswerLost, NeverSent, WireError

PORT = 3306
# Unless it is strict, the server cuts a value that does not fit, and reports success.
_SETTINGS = "SET time_zone = '+00:00', sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')"
_TRANSACTION = SERVER_STATUS.SERVER_STATUS_AUTOCOMMIT | SERVER_STATUS.SERVER_STATUS_IN_TRANS
_NOT_PERMITTED, _TRUNCATED = "1227", 1292
_ROWS_CHANGED = "SHOW SESSION STATUS WHERE variable_name IN ('Handler_write', 'Handler_update', 'Handler_delete')"
_IS_REPLICA = (
    "SHOW GLOBAL STATUS WHERE variable_name IN ('Slaves_running', 'wsrep_cluster_size') AND value NOT IN ('0', '')"
)
# A statement has its NOW() from its start, which may be long before InnoDB knows of its transaction.
_STATEMENTS = "SELECT query_id FROM information_schema.processlist WHERE info IS NOT NULL AND id <> connection_id()"
_TRANSACTIONS = (
    "SELECT /* {0} */ CONCAT(trx_mysql_thread_id, ':', trx_started), trx_mysql_thread_id = connection_id(),"
    " trx_query LIKE '%{0}%' FROM information_schema.innodb_trx"
)


async def connect(context: Context, address: str, port: int) -> "MariaDB":
    fields = context.connection.fields
    connection = _Metered(
        host=address,
        port=port,
        user=fields["user"],
        password=context.connection.secrets.get("password", "").encode(),
        database=fields["database"],
        ssl=None if fields["tls"] == "none" else _ForHost.of(context.tls(), fields["host"]),
        client_flag=CLIENT.FOUND_ROWS,
        init_command=_SETTINGS,
        autocommit=True,
        local_infile=False,
    )
    try:
        await connection.connect()
    except MySQLError as error:
        raise NeverSent(NO_SESSION, str(error.args[-1])) from error
    return MariaDB(connection)


class _ForHost(ssl.SSLContext):
    """The driver would check the certificate against what it dials, which is the address and not the name."""

    trust: ssl.SSLContext
    host: str

    @classmethod
    def of(cls, trust: ssl.SSLContext, host: str) -> "_ForHost":
        made = cls(ssl.PROTOCOL_TLS_CLIENT)
        made.trust, made.host = trust, host
        return made

    def wrap_bio(self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, *_: Any, **__: Any) -> ssl.SSLObject:
        return self.trust.wrap_bio(incoming, outgoing, server_hostname=self.host)


class _Metered(Connection):
    """The driver holds a prepared statement's rows until it has them all, so they are counted as they come."""

    ceiling = 2**20
    received = 0
    # The driver's own, which its stubs leave out.
    server_status: int
    _stream_broken: bool
    _proto: Any
    _result: Any

    @property
    def broken(self) -> bool:
        return self._stream_broken

    async def select(self, text: str) -> Sequence[Sequence[Any]]:
        """For the connector's own questions to the server."""
        self.ceiling, self.received = 2**24, 0
        await self.query(text)
        return self._result.rows or ()

    def read_packet(self, packet_type: Any = MysqlPacket) -> Awaitable[Any]:  # type: ignore[override]
        packet = super().read_packet(packet_type)
        return column(packet) if packet_type is FieldDescriptorPacket else packet

    async def _fill_buffer(self, need: int) -> None:
        if self.received > self.ceiling:
            raise TooLarge(self.ceiling)
        buffer = self._proto
        held = buffer.length - buffer.pos
        await super()._fill_buffer(need)  # type: ignore[misc]
        self.received += buffer.length - buffer.pos - held


class MariaDB:
    def __init__(self, connection: _Metered) -> None:
        self._connection = connection
        self._prepared: dict[str, PreparedStatement] = {}
        self._further: list[Any] = []
        self._writes = True
        self._ends = monotonic() + LONGEST_LIFE

    @property
    def usable(self) -> bool:
        is_worn = len(self._prepared) >= MOST_PREPARED or monotonic() >= self._ends
        return not self._connection.broken and self._commits and not is_worn

    @property
    def _commits(self) -> bool:
        return self._connection.server_status & _TRANSACTION == SERVER_STATUS.SERVER_STATUS_AUTOCOMMIT

    def close(self) -> None:
        self._connection.close()

    async def is_read_only(self) -> bool:
        with _nothing_sent():
            [[read_only]] = await self._connection.select("SELECT @@read_only")
        return read_only not in (0, "OFF")

    async def open_transactions(self, context: Context) -> set[str] | None:
        select = self._connection.select
        try:
            with _nothing_sent():
                if await select(_IS_REPLICA):
                    raise Unseen("the server replicates another, where they are open")
                statements = {str(number) for [number] in await select(_STATEMENTS)}
                # The list is a copy, renewed only once nobody has read it for 0.1 s. A new one shows this very query.
                for _ in range(4):
                    await select("START TRANSACTION WITH CONSISTENT SNAPSHOT")
                    found = await select(_TRANSACTIONS.format(secrets.token_hex(8)))
                    await select("ROLLBACK")
                    if any(is_new for _, _, is_new in found):
                        return statements | {name for name, is_ours, _ in found if not is_ours}
                    await asyncio.sleep(random.uniform(0.11, 0.3))
        except ActionFailed as failed:
            if failed.code == _NOT_PERMITTED:
                raise Unseen("the user lacks the PROCESS privilege") from failed
            raise
        return None

    async def run(self, statement: Statement, values: Sequence[Value], writes: bool, context: Context) -> Result:
        connection, text, parameters = self._connection, statement.text, tuple(map(parameter, values))
        # Text is compared with a number as a number, so 0 equals most text. Other writes fail for that by themselves.
        is_checked = bool(values) and (not writes or statement.verb == "DELETE")
        with _nothing_sent():
            if writes != self._writes:
                # For the whole session, since a statement such as DROP would first end a read-only transaction.
                await connection.select(f"SET SESSION TRANSACTION READ {'WRITE' if writes else 'ONLY'}")
                self._writes = writes
            changed = await connection.select(_ROWS_CHANGED) if writes and statement.verb == "CALL" else None
            if is_checked and writes:
                await connection.select("START TRANSACTION")
            connection.ceiling, connection.received = context.ceiling, 0
            if text not in self._prepared:
                prepared = self._prepared[text] = await connection.prepare(text)
                prepared._complete_result = partial(self._read_further, prepared)
        if writes:
            await context.about_to_send()
        if connection.broken:
            raise NeverSent(LOST_BEFORE)
        self._further = []
        try:
            result = await self._prepared[text].execute(parameters)
            further, self._further = self._further, []
            if is_checked and result.warning_count:
                _check_comparisons(await connection.select("SHOW WARNINGS"), values)
            if is_checked and writes:
                await connection.select("COMMIT")
        except MySQLError as error:
            failure = _failure(error, AnswerLost, LOST_AFTER)
            # Each statement of a procedure commits by itself, unless the procedure starts a transaction.
            if changed and isinstance(failure, ActionFailed) and await self._has_changed_rows_since(changed):
                failure = PartlyDone(failure.code, failure.reason, wider=failure.wider)
            if "call" in text.lower():
                # An error does not say whether the procedure left a transaction open, which would swallow later writes.
                self.close()
            raise failure from error
        if not self._commits:
            raise AnswerLost("the statement left a transaction open, which is rolled back")
        return _result(result, [_result(each) for each in further])

    async def _read_further(self, statement: PreparedStatement, connection: Connection, result: Any) -> None:
        """In place of the driver's own ending of a statement, which throws a procedure's later sets of rows away."""
        while result.has_next:
            result = MySQLResult(connection)
            await result.read_binary()
            if result.description:
                self._further.append(result)
        await PreparedStatement._complete_result(statement, connection, result)  # type: ignore[attr-defined]

    async def _has_changed_rows_since(self, before: Sequence[Sequence[Any]]) -> bool:
        try:
            return await self._connection.select(_ROWS_CHANGED) != before
        except MySQLError:
            return True


def _result(given: Any, further: Sequence[Result] = ()) -> Result:
    columns = given.description or ()
    kinds = [each[1] for each in columns]
    rows = [list(map(value_of, row, kinds)) for row in given.rows or ()]
    return Result([each[0] for each in columns], rows, given.affected_rows, further)


def _check_comparisons(warnings: Sequence[Sequence[Any]], values: Sequence[Value]) -> None:
    has_number = any(isinstance(value, int | Decimal) for value in values)
    for _, code, message in warnings:
        is_ours = has_number or any(isinstance(value, str) and f"'{value[:100]}" in message for value in values)
        if code == _TRUNCATED and is_ours and ("DOUBLE" in message or "DECIMAL" in message):
            # The server's own words would quote a row that the caller did not ask for.
            reason = "the statement takes text for a number, and would match wrong rows; check the parameters' types"
            raise ActionFailed(str(code), reason, wider="22007")


@contextmanager
def _nothing_sent() -> Iterator[None]:
    try:
        yield
    except MySQLError as error:
        raise _failure(error, NeverSent, LOST_BEFORE) from error


def _failure(error: MySQLError, lost: type[WireError], message: str) -> Exception:
    # Only the server's errors have a SQLSTATE.
    if state := getattr(error, "sqlstate", None):
        return ActionFailed(str(error.args[0]), error.args[1], wider=state)
    return lost(message, str(error.args[-1]))
