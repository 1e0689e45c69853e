"""Runs one statement on a pooled session of the connection's engine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from connectors.bindings.context import Context
from connectors.pool import Session
from connectors.standard.sql.statements import POSTGRESQL, mistake_in, parse
from connectors.wire import AnswerUnusable, NotAllowed
from flows.message.values import Value

Row = dict[str, Value]
# A session that has prepared this many statements makes way for a fresh one.
MOST_PREPARED = 256
NO_SESSION = "the database could not be reached, or refused the login"
LOST_BEFORE = "the connection to the database was lost before the statement was sent"
LOST_AFTER = "the connection to the database was lost before its answer"


class Result(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    affected: int


class Database(Session, Protocol):
    async def run(self, text: str, values: Sequence[Value], writes: bool, ceiling: int) -> Result:
        """Unless it `writes`, the server refuses any change. Raises ActionFailed or a WireError."""


class TooLarge(AnswerUnusable):
    def __init__(self, ceiling: int) -> None:
        super().__init__(f"the rows are larger than the ceiling of {ceiling} bytes (max_size)", 200)


async def run(context: Context, text: str, parameters: Mapping[str, Value], writes: bool) -> tuple[list[Row], int]:
    """The rows, and how many were read or matched."""
    fields = context.connection.fields
    statement = parse(text, fields["engine"])
    if statement.mistake or not all(name in parameters for name in statement.names):
        raise NotAllowed(mistake_in(text, fields["engine"], parameters))
    values = [parameters[name] for name in statement.names]
    async with context.session(_connect, fields["pool_size"]) as database:
        columns, rows, affected = await database.run(statement.text, values, writes, context.ceiling)
    if len(set(columns)) < len(columns):
        twice = next(name for name in columns if columns.count(name) > 1)
        raise AnswerUnusable(f"two columns of the result are called `{twice}`; rename one with AS", 200)
    return [dict(zip(columns, row, strict=True)) for row in rows], len(rows) if columns else affected


async def _connect(context: Context) -> Database:
    if context.connection.fields["engine"] == POSTGRESQL:
        from connectors.standard.sql import postgresql

        return await postgresql.connect(context)
    from connectors.standard.sql import mariadb

    return await mariadb.connect(context)
