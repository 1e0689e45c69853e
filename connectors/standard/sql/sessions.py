"""Runs one statement on a pooled session of the connection's engine."""

from collections.abc import Mapping

from connectors.bindings.base import Context
from connectors.standard.sql.database import Database
from connectors.standard.sql.statements import POSTGRESQL, mistake_in, parse
from connectors.values import Value
from connectors.wire import AnswerUnusable, NotAllowed

Row = dict[str, Value]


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
