"""Reads a statement's rows in the order of a column, from where the last poll stopped.

A row gets its number or time before it is committed, so it can turn up behind rows that were read already. Each
stretch is therefore read again, later. Its known rows have the same ids as before, and are passed over.
"""

from hashlib import sha256
from itertools import pairwise

from connectors.bindings.base import Context, Event, Input, Polled
from connectors.standard.sql.database import TooLarge, Unseen
from connectors.standard.sql.rechecks import Position, Progress
from connectors.standard.sql.sessions import Row, open_transactions, run
from connectors.standard.sql.statements import MARIADB, parse
from connectors.values import Value, to_json
from connectors.wire import NotAllowed

PAGE_SIZES = (500, 20, 1)
RECHECK_SECONDS = 60


async def poll(input: Input, watermark: Value, context: Context) -> Polled:
    source, seconds = _Source(input, context), input.get("recheck_seconds", RECHECK_SECONDS)
    progress = Progress.of(watermark, [input["after"]] if "after" in input else [])
    if recheck := progress.due():
        rows, more = await source.page(recheck.checked, recheck.mark)
        recheck.note_read(source.position(rows[-1]) if more else None)
    else:
        rows, more = await source.page(before := progress.head)
        if rows:
            progress.head = source.position(rows[-1])
        if seconds and (watermark is None or progress.is_unchecked):
            # After the rows, so that whoever may yet commit behind them is among these.
            progress.note_open(await _open_transactions(input, context), seconds, before)
    events = [Event({"id": source.identity(row), "row": row}) for row in rows]
    return Polled(events, progress.stored(), more or recheck is not None or progress.due() is not None)


async def _open_transactions(input: Input, context: Context) -> set[str] | None:
    try:
        return await open_transactions(context)
    except Unseen as unseen:
        if "recheck_seconds" in input:
            return set()
        raise NotAllowed(
            f"the poll cannot see which transactions are open, and could miss their rows: {unseen}. "
            "Change that, or set `recheck_seconds` to more than any transaction lasts"
        ) from unseen


class _Source:
    def __init__(self, input: Input, context: Context) -> None:
        engine = context.connection.fields["engine"]
        self.context = context
        self.parameters = input["parameters"]
        self.statement = parse(input["statement"], engine).bare
        self.columns: list[str] = list(dict.fromkeys([input["watermark"], input.get("key") or input["watermark"]]))
        self.quoted = [f"`{name}`" if engine == MARIADB else f'"{name}"' for name in self.columns]
        # Row 7 of another table or database is not a duplicate of this row 7.
        self.prefix = sha256(to_json([context.connection.name, self.statement])).hexdigest()[:8]

    def position(self, row: Row) -> Position:
        for name in self.columns:
            if row.get(name) is None:
                raise NotAllowed(f"a row has no value in `{name}`, or the column is spelled differently")
        return [row[name] for name in self.columns]

    def identity(self, row: Row) -> str:
        position = to_json(self.position(row))
        return f"{self.prefix}:{position.decode()[1:-1] if len(position) < 100 else sha256(position).hexdigest()}"

    async def page(self, after: Position, until: Position | None = None) -> tuple[list[Row], bool]:
        """The next rows, and whether more follow."""
        for size in PAGE_SIZES:
            try:
                rows = await self._select(after, until or [], size + 1)
                break
            except TooLarge:
                if size == PAGE_SIZES[-1]:
                    raise
        if any(one == other for one, other in pairwise(map(self.position, rows))):
            names = " and ".join(f"`{name}`" for name in self.columns)
            raise NotAllowed(f"two rows have the same {names}; name a column that tells them apart as `key`")
        return rows[:size], len(rows) > size

    async def _select(self, after: Position, until: Position, limit: int) -> list[Row]:
        first, last = self.quoted[0], self.quoted[-1]
        conditions, values = [f"{first} IS NOT NULL"], dict(self.parameters)
        for name, position, sign, final in (("farend_after", after, ">", ">"), ("farend_until", until, "<", "<=")):
            values |= {f"{name}{index}": value for index, value in enumerate(position)}
            if len(position) == 1:
                conditions.append(f"{first} {final} :{name}0")
            elif position:
                conditions.append(f"{first} {sign}= :{name}0 AND ({first} {sign} :{name}0 OR {last} {final} :{name}1)")
        order = ", ".join(self.quoted)
        text = (
            f"SELECT * FROM ({self.statement}) polled WHERE {' AND '.join(conditions)} ORDER BY {order} LIMIT {limit}"
        )
        return (await run(self.context, text, values, writes=False))[0][0]
