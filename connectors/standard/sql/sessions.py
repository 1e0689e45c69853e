"""Runs one statement on a pooled session of the connection's engine."""

from collections.abc import Mapping, Sequence

from connectors.bindings.base import Context
from connectors.standard.sql.database import NO_SESSION, Database, PartlyDone, Result
from connectors.standard.sql.statements import POSTGRESQL, Statement, mistake_in, parse
from connectors.values import Value
from connectors.wire import ActionFailed, AnswerUnusable, NeverSent, NotAllowed

Row = dict[str, Value]
# How a server that is not, or no longer, the primary refuses a write. 1047 is a Galera node that has left its cluster.
_NOT_PRIMARY = frozenset({"25006", "1047", "1290", "1792", "1836"})


async def run(
    context: Context, text: str, parameters: Mapping[str, Value], writes: bool
) -> tuple[list[list[Row]], int]:
    """Each set of rows, of which there is at least one, and how many rows the first has or the change matched."""
    fields = context.connection.fields
    statement = parse(text, fields["engine"])
    if statement.mistake or not all(name in parameters for name in statement.names):
        raise NotAllowed(mistake_in(text, fields["engine"], parameters))
    result = await _run(context, statement, [parameters[name] for name in statement.names], writes)
    sets = [_rows(each) for each in (result, *result.further)]
    return sets, len(result.rows) if result.columns else result.affected


def _rows(result: Result) -> list[Row]:
    columns = result.columns
    if len(set(columns)) < len(columns):
        twice = next(name for name in columns if columns.count(name) > 1)
        raise AnswerUnusable(f"two columns of the result are called `{twice}`; rename one with AS", 200)
    return [dict(zip(columns, row, strict=True)) for row in result.rows]


async def open_transactions(context: Context) -> set[str] | None:
    async with context.session(_connect, context.connection.fields["pool_size"]) as database:
        return await database.open_transactions(context)


async def _run(context: Context, statement: Statement, values: Sequence[Value], writes: bool) -> Result:
    """After a failover every idle session is with the old server. A write goes through them until it has a new one."""
    most, is_new = context.connection.fields["pool_size"], False

    async def connect(context: Context) -> Database:
        nonlocal is_new
        is_new = True
        return await _connect(context, writes)

    while True:
        async with context.session(connect, most) as database:
            try:
                return await database.run(statement, values, writes, context)
            except ActionFailed as failed:
                if not writes or failed.code not in _NOT_PRIMARY:
                    raise
                database.close()
                if is_new or isinstance(failed, PartlyDone):
                    raise
            finally:
                # At once, since it may hold locks.
                if statement.leaves_state or not database.usable:
                    database.close()


async def _connect(context: Context, writes: bool = False) -> Database:
    """Among several addresses, a write prefers one whose server is not read-only."""
    fields = context.connection.fields
    if fields["engine"] == POSTGRESQL:
        from connectors.standard.sql.postgresql import PORT, connect
    else:
        from connectors.standard.sql.mariadb import PORT, connect  # type: ignore[assignment]
    port = fields.get("port", PORT)
    addresses = await context.addresses(fields["host"], port)
    opened: list[Database] = []
    problems = []
    try:
        for address in addresses:
            try:
                opened.append(await connect(context, address, port))
                if not writes or len(addresses) == 1 or not await opened[-1].is_read_only():
                    return opened.pop()
            except NeverSent as error:
                problems.append(error.detail)
        if not opened:
            raise NeverSent(NO_SESSION, "; ".join(problems))
        return opened.pop(0)
    finally:
        for database in opened:
            database.close()
