"""What a session of either engine offers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from connectors.bindings.base import Session
from connectors.values import Value
from connectors.wire import AnswerUnusable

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
