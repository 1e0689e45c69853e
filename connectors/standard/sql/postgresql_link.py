"""A connection through psycopg's libpq layer, which gives rows one by one and so can stop at the ceiling."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from connectors.standard.sql.database import Result, TooLarge
from connectors.values import Value
from connectors.wire import ActionFailed


class Link:
    """A refusal is an ActionFailed, and a lost connection psycopg's OperationalError."""

    def __init__(self, connection: psycopg.AsyncConnection) -> None:
        self._connection = connection
        self.wire = connection.pgconn
        self._rows = Transformer(connection)
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        # Watched also while idle, so that a session that the server has ended is not used again. libpq closes its
        # descriptor without notice, so the loop gets one of its own.
        self._socket = os.dup(self.wire.socket)
        self._loop.add_reader(self._socket, self._read)

    @property
    def closed(self) -> bool:
        return self._socket < 0

    def close(self) -> None:
        if self._socket >= 0:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self._socket = -1
            self.wire.finish()

    async def command(self, text: bytes) -> None:
        self.wire.send_query(text)
        await self._answer()

    async def select(self, text: bytes, *parameters: bytes) -> Sequence[Sequence[Value]]:
        """For the connector's own questions to the server."""
        self.wire.send_query_params(text, parameters)
        self._rows.set_pgresult(answer := await self._answer())
        return self._rows.load_rows(0, answer.ntuples, tuple)

    async def prepare(self, name: bytes, text: bytes) -> tuple[list[int], list[int]]:
        """The types of its parameters, and those of its columns."""
        self.wire.send_prepare(name, text)
        await self._answer()
        self.wire.send_describe_prepared(name)
        found = await self._answer()
        return list(map(found.param_type, range(found.nparams))), list(map(found.ftype, range(found.nfields)))

    async def result(self, ceiling: int) -> Result:
        """Of the statement that was just sent."""
        self.wire.set_single_row_mode()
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
        while self._socket >= 0 and self.wire.is_busy():
            await self._wait()
        if self._socket < 0:
            raise psycopg.OperationalError("the server closed the connection")
        return self.wire.get_result()

    async def _flush(self) -> None:
        while self.wire.flush():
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
            self.wire.consume_input()
        if self.wire.status != ConnStatus.OK:
            self.close()
        self._wake()
