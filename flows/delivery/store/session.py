"""A transaction, and how a statement of `sql` runs on each database."""

import sqlite3
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from msgspec.structs import astuple

from flows.delivery.store.sql import ADD_DELIVERIES, JournalRow, Row, Statement
from flows.delivery.store.tally import TALLY

_SERIAL_LOCK = 0x466172656E64
_SIZES = (1, 2, 4, 8, 12, 16, 24, 32, 40, 48, 64, 96, 128, 192, 256)
_MOST_ROWS = _SIZES[-1]


class Session:
    """This thread's connection, and the time on the database's clock."""

    def __init__(self, serial: bool = False) -> None:
        connection.ensure_connection()
        self._postgres = connection.vendor == "postgresql"
        raw = connection.connection
        self._execute = _arrays().cursor_on(raw).execute if self._postgres else raw.execute
        self.journalled: list[JournalRow] = []
        self.now: float = self._execute(_opening(serial), prepare=True).fetchone()[0] if self._postgres else time.time()

    def change(self, statement: Statement, rows: Sequence[Row]) -> int:
        """How many rows of the table it changed."""
        return sum(cursor.rowcount for cursor in self._run(statement, rows))

    def journal(self, rows: Sequence[JournalRow]) -> None:
        self.change(ADD_DELIVERIES, list(map(astuple, rows)))
        self.journalled += rows

    def find(self, statement: Statement, rows: Sequence[Row]) -> list[Row]:
        return [row for cursor in self._run(statement, rows) for row in cursor.fetchall()]

    def query(self, statement: Statement, *parameters: object) -> list[Row]:
        if self._postgres:
            return list(self._execute(_text(statement, True, 0), parameters, prepare=False).fetchall())
        return list(self._execute(_text(statement, False, 0), parameters).fetchall())

    def _run(self, statement: Statement, rows: Sequence[Row]) -> Iterator[Any]:
        if self._postgres:
            if rows:
                kinds = [kind for _, kind in _columns(statement)]
                arrays = list(map(_arrays().Array, kinds, zip(*rows, strict=True)))
                # A plan that searches a table is not kept: one made while the table was small would read all of it.
                yield self._execute(_text(statement, True, 0), arrays, prepare=statement.only_adds)
            return
        # Each statement, and each row of executemany, hands the interpreter back and forth. So a batch is one
        # statement, padded to one of a few sizes that stay prepared.
        for start in range(0, len(rows), _MOST_ROWS):
            some = rows[start : start + _MOST_ROWS]
            count = _SIZES[bisect_left(_SIZES, len(some))]
            padding = [0] * ((count - len(some)) * len(some[0]))
            yield self._execute(_text(statement, False, count), [*chain.from_iterable(some), *padding, len(some)])


def speed_up_binding() -> None:
    """sqlite3 searches for an adapter each time it binds one of these types. These adapters change nothing."""
    sqlite3.register_adapter(type(None), dict[None, None]().get)
    sqlite3.register_adapter(bytes, bytes)
    sqlite3.register_adapter(bool, int)


@contextmanager
def writing(serial: bool = False) -> Iterator[Session]:
    """A transaction. Those that are `serial` run one at a time across all nodes, as all do on SQLite.

    Whatever touches an order key must be serial: its messages then commit in the order of their `seq`.
    """
    with transaction.atomic(), connection.wrap_database_errors:
        session = Session(serial)
        yield session
    TALLY.add(session.journalled)


@cache
def _opening(serial: bool) -> str:
    """A node that freezes within a transaction is cut off, before its locks cost the other nodes their leases."""
    patience = round(max(settings.FAREND_LEASE / 2, 1) * 1000)
    return (
        "SELECT date_part('epoch', clock_timestamp()), "
        f"set_config('idle_in_transaction_session_timeout', '{patience}', true)"
        + (f" FROM pg_advisory_xact_lock({_SERIAL_LOCK})" if serial else "")
    )


@cache
def _arrays() -> Any:
    from flows.delivery.store import arrays  # psycopg is an extra

    return arrays


@cache
def _columns(statement: Statement) -> list[list[str]]:
    return [column.split() for column in statement.columns.split(",") if column]


@cache
def _text(statement: Statement, postgres: bool, count: int) -> str:
    columns = _columns(statement)
    names = ", ".join(name for name, _ in columns)
    if postgres:
        arrays = ", ".join(f"?::{kind}[]" for _, kind in columns)
        return statement.text.format(
            names=names,
            new=f"unnest({arrays}) AS new({names})",
            for_share="FOR SHARE OF m",
            skip_locked="FOR UPDATE SKIP LOCKED",
            # With IN, the planner may run the subquery again and claim more than the limit.
            among="= ANY(ARRAY",
            end_among=")",
        ).replace("?", "%s")
    values = ", ".join([f"({', '.join('?' * len(columns))})"] * count)
    renamed = ", ".join(f"column{number} AS {name}" for number, (name, _) in enumerate(columns, 1))
    new = f"(SELECT {renamed} FROM (VALUES {values}) LIMIT ?) AS new"
    return statement.text.format(names=names, new=new, for_share="", skip_locked="", among="IN ", end_among="")
