"""What a session of either engine offers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from connectors.bindings.base import Context, Session
from connectors.standard.sql.statements import Statement
from connectors.values import Value
from connectors.wire import ActionFailed, AnswerUnusable

# A session that has prepared this many statements makes way for a fresh one.
MOST_PREPARED = 256
# So does one of this many seconds: by now the host's name may lead to another server, though only reads came.
LONGEST_LIFE = 60
NO_SESSION = "the database could not be reached, or refused the login"
LOST_BEFORE = "the connection to the database was lost before the statement was sent"
LOST_AFTER = "the connection to the database was lost before its answer"


class Result(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    affected: int
    further: Sequence["Result"] = ()  # A procedure may give several sets of rows.


class Database(Session, Protocol):
    async def run(self, statement: Statement, values: Sequence[Value], writes: bool, context: Context) -> Result:
        """Unless it `writes`, the server refuses any change. Raises ActionFailed or a WireError."""

    async def is_read_only(self) -> bool: ...

    async def open_transactions(self, context: Context) -> set[str] | None:
        """A name for each that others have open, or None if the server cannot say just now. Raises Unseen."""


class PartlyDone(ActionFailed):
    """A procedure failed, and may have committed some of its work before."""


class Unseen(Exception):
    """Why this session cannot see which transactions are open."""


class TooLarge(AnswerUnusable):
    def __init__(self, ceiling: int) -> None:
        super().__init__(f"the rows are larger than the ceiling of {ceiling} bytes (max_size)", 200)
