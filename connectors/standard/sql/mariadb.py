"""A MariaDB session. Every statement is prepared on the server, so no value is ever written into its text."""

import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from asyncmy.connection import Connection, PreparedStatement
from asyncmy.constants import CLIENT, FIELD_TYPE, SERVER_STATUS
from asyncmy.errors import MySQLError

from connectors.bindings.base import Context
from connectors.standard.sql.database import LOST_AFTER, LOST_BEFORE, MOST_PREPARED, NO_SESSION, Result, TooLarge
from connectors.values import Value, read_decimal, to_json
from connectors.wire import ActionFailed, AnswerLost, NeverSent, WireError

# Unless it is strict, the server cuts a value that does not fit, and reports success.
_SETTINGS = "SET time_zone = '+00:00', sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')"
_TRANSACTION = SERVER_STATUS.SERVER_STATUS_AUTOCOMMIT | SERVER_STATUS.SERVER_STATUS_IN_TRANS


async def connect(context: Context) -> "MariaDB":
    fields, problems = context.connection.fields, []
    port = fields.get("port", 3306)
    for address in await context.addresses(fields["host"], port):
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
            return MariaDB(connection)
        except MySQLError as error:
            problems.append(str(error.args[-1]))
    raise NeverSent(NO_SESSION, "; ".join(problems))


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

    @property
    def broken(self) -> bool:
        return self._stream_broken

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
        self._writes = True

    @property
    def usable(self) -> bool:
        return not self._connection.broken and self._commits and len(self._prepared) < MOST_PREPARED

    @property
    def _commits(self) -> bool:
        return self._connection.server_status & _TRANSACTION == SERVER_STATUS.SERVER_STATUS_AUTOCOMMIT

    def close(self) -> None:
        self._connection.close()

    async def run(self, text: str, values: Sequence[Value], writes: bool, ceiling: int) -> Result:
        connection = self._connection
        connection.ceiling, connection.received = ceiling, 0
        try:
            if writes != self._writes:
                # For the whole session, since a statement such as DROP would first end a read-only transaction.
                await connection.query(f"SET SESSION TRANSACTION READ {'WRITE' if writes else 'ONLY'}")
                self._writes = writes
            if text not in self._prepared:
                self._prepared[text] = await connection.prepare(text)
        except MySQLError as error:
            raise _failure(error, NeverSent, LOST_BEFORE) from error
        try:
            result = await self._prepared[text].execute(tuple(map(_parameter, values)))
        except MySQLError as error:
            if "call" in text.lower():
                # An error does not say whether the procedure left a transaction open, which would swallow later writes.
                self.close()
            raise _failure(error, AnswerLost, LOST_AFTER) from error
        if not self._commits:
            raise AnswerLost("the statement left a transaction open, which is rolled back")
        columns = result.description or ()
        kinds = [column[1] for column in columns]
        rows = [list(map(_value, row, kinds)) for row in result.rows or ()]
        return Result([column[0] for column in columns], rows, result.affected_rows)


def _failure(error: MySQLError, lost: type[WireError], message: str) -> Exception:
    # Only the server's errors have a SQLSTATE.
    if state := getattr(error, "sqlstate", None):
        return ActionFailed(str(error.args[0]), error.args[1], wider=state)
    return lost(message, str(error.args[-1]))


def _parameter(value: Value) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC)
    if isinstance(value, dict | list):
        return to_json(value).decode()
    if isinstance(value, Decimal) or (isinstance(value, int) and not -(2**63) <= value < 2**64):
        return Decimal(value)
    return value


def _value(value: Any, kind: int) -> Value:
    if isinstance(value, float):
        return read_decimal(f"{value:.7g}" if kind == FIELD_TYPE.FLOAT else repr(value))
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC) if kind == FIELD_TYPE.TIMESTAMP else value.isoformat()
    if isinstance(value, timedelta):
        minutes, rest = divmod(abs(value), timedelta(minutes=1))
        fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
        return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"
    if kind == FIELD_TYPE.BIT and value is not None:
        return int.from_bytes(value)
    return value
