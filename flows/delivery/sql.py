"""The statements that run for every message, each for a whole batch. Everything else uses the ORM.

They are the same on SQLite and PostgreSQL but for how a batch becomes a table, and for row locks, which SQLite's one
writer does not need.
"""

import sqlite3
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection, transaction

from flows.delivery.tally import TALLY

Row = tuple[Any, ...]
_SERIAL_LOCK = 0x466172656E64
_SIZES = (1, 2, 4, 8, 12, 16, 24, 32, 40, 48, 64, 96, 128, 192, 256)
_MOST_ROWS = _SIZES[-1]


class Statement(NamedTuple):
    """`{new}` stands for a batch of rows with these typed columns, `{names}` for their names."""

    text: str
    columns: str = ""

    @property
    def only_adds(self) -> bool:
        return "SELECT {names} FROM {new}" in self.text


ADD_DELIVERIES = Statement(
    "INSERT INTO flows_delivery ({names}) SELECT {names} FROM {new}",
    "id text, tenant text, flow text, version int, door text, outcome text, status int, started float8, "
    "duration float8, swallowed bool, message text, parent text, dedup_key text, correlation_key text, detail bytea",
)
# The unique index on `dedup` decides which of two duplicates is first.
ADD_MESSAGES = Statement(
    "INSERT INTO flows_message ({names}) SELECT {names} FROM {new} WHERE true ON CONFLICT DO NOTHING",
    "id text, tenant text, flow text, lane text, mode text, state text, due float8, epoch int, attempts int, "
    "accepted float8, version_id bigint, dedup bytea, order_key bytea, closes bytea, first_write text, payload bytea",
)
FIND_BY_DEDUP = Statement(
    "SELECT m.dedup, m.id, m.mode, m.state, m.due, m.epoch, m.attempts, m.accepted, m.expires, m.last_delivery, "
    "m.reason, m.answer FROM {new} JOIN flows_message m ON m.dedup = new.dedup",
    "dedup bytea",
)
# The lock keeps a takeover from slipping between this check of the epoch and the commit.
ADD_EFFECTS = Statement(
    "INSERT INTO flows_effect (message, entries) SELECT new.id, new.entries FROM {new} "
    "JOIN flows_message m ON m.id = new.id AND m.epoch = new.epoch ORDER BY new.position {for_share}",
    "position int, id text, epoch int, entries bytea",
)
DROP_EFFECTS = Statement("DELETE FROM flows_effect WHERE message IN (SELECT id FROM {new})", "id text")
DROP_MESSAGES = Statement(
    "DELETE FROM flows_message WHERE (id, epoch) IN (SELECT id, epoch FROM {new})", "id text, epoch int"
)
# Only a message that will run again from the queue keeps its place in an order, and its reply under way.
MOVE_MESSAGES = Statement(
    "UPDATE flows_message AS m SET epoch = m.epoch + 1, state = new.state, due = new.due, expires = new.expires, "
    "given_up = new.given_up, last_delivery = new.last_delivery, outcome = new.outcome, reason = new.reason, "
    "answer = new.answer, "
    "payload = CASE WHEN new.expires IS NULL THEN m.payload END, "
    "order_key = CASE WHEN new.expires IS NULL THEN m.order_key END, "
    "closes = CASE WHEN new.expires IS NULL THEN m.closes END "
    "FROM {new} WHERE m.id = new.id AND m.epoch = new.epoch",
    "id text, epoch int, state text, due float8, expires float8, given_up float8, last_delivery text, outcome text, "
    "reason text, answer bytea",
)
SET_CAUSES = Statement(
    "UPDATE flows_message AS m SET cause = new.cause FROM {new} WHERE m.id = new.id", "id text, cause text"
)
RENEW_LEASES = Statement(
    "UPDATE flows_message AS m SET due = new.due FROM {new} WHERE m.id = new.id AND m.epoch = new.epoch",
    "id text, epoch int, due float8",
)
# Only the oldest message of an order key ever has a `due`, so workers need know nothing of order.
UNBLOCK_OLDEST = Statement(
    "UPDATE flows_message SET state = 'waiting', due = accepted WHERE state = 'blocked' AND seq IN "
    "(SELECT (SELECT min(m.seq) FROM flows_message m WHERE m.order_key = new.order_key) FROM {new})",
    "order_key bytea",
)
PUT_VALUES = Statement(
    "INSERT INTO flows_storedvalue ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires",
    "key bytea, tenant text, value bytea, expires float8",
)
ADD_REFUSALS = Statement(
    "INSERT INTO flows_refusalcount ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (hour, tenant, flow, door, reason) DO UPDATE SET count = flows_refusalcount.count + excluded.count",
    "hour float8, tenant text, flow text, door text, reason text, count bigint",
)
ADD_ROLLUPS = Statement(
    "INSERT INTO flows_rollup ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (span, tenant, start, flow, outcome, bucket) DO UPDATE "
    "SET count = flows_rollup.count + excluded.count, seconds = flows_rollup.seconds + excluded.seconds",
    "span int, tenant text, start float8, flow text, outcome text, bucket int, count bigint, seconds float8",
)
PUT_HEARTBEATS = Statement(
    "INSERT INTO flows_heartbeat ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (process, role) DO UPDATE SET seen = excluded.seen",
    "process text, role text, seen float8",
)
# A lease that has run out is due like any other message. A large payload is read later, within the memory budget.
# No IS NULL in the RETURNING clause: SQLite 3.40 answers it wrongly there.
CLAIM_DUE = Statement(
    "UPDATE flows_message SET state = 'running', due = ?, epoch = epoch + 1, attempts = attempts + 1, "
    "first_write = CASE WHEN epoch = 0 AND version_id IS NULL AND length(payload) <= 65536 "
    "THEN ? ELSE first_write END, "
    "version_id = coalesce(version_id, ?) WHERE seq {among}(SELECT seq FROM flows_message "
    "WHERE lane = ? AND due <= ? ORDER BY due, seq LIMIT ? {skip_locked}){end_among} "
    "RETURNING seq, id, mode, epoch, attempts, accepted, version_id, dedup, order_key, last_delivery, first_write, "
    "due, length(payload), CASE WHEN length(payload) <= 65536 THEN payload END"
)
COUNT_RUNNING = Statement(
    "SELECT count(*) FROM flows_message WHERE lane = ? AND due > ? AND due <= ? AND state = 'running'"
)
# One step down the index for each lane, however long its backlog is.
FIRST_DUE_BY_LANE = Statement(
    "WITH RECURSIVE lanes(lane) AS (SELECT min(lane) FROM flows_message WHERE due IS NOT NULL UNION ALL "
    "SELECT (SELECT min(m.lane) FROM flows_message m WHERE m.due IS NOT NULL AND m.lane > lanes.lane) "
    "FROM lanes WHERE lane IS NOT NULL) "
    "SELECT lane, (SELECT min(m.due) FROM flows_message m WHERE m.due IS NOT NULL AND m.lane = lanes.lane) "
    "FROM lanes WHERE lane IS NOT NULL"
)


class Session:
    """This thread's connection, and the time on the database's clock."""

    def __init__(self, serial: bool = False) -> None:
        connection.ensure_connection()
        self._postgres = connection.vendor == "postgresql"
        raw = connection.connection
        self._execute = _arrays().cursor_on(raw).execute if self._postgres else raw.execute
        self.journalled: list[Row] = []
        self.now: float = self._execute(_opening(serial), prepare=True).fetchone()[0] if self._postgres else time.time()

    def change(self, statement: Statement, rows: Sequence[Row]) -> int:
        """How many rows of the table it changed."""
        return sum(cursor.rowcount for cursor in self._run(statement, rows))

    def journal(self, rows: Sequence[Row]) -> None:
        self.change(ADD_DELIVERIES, rows)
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
    from flows.delivery import arrays  # psycopg is an extra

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
