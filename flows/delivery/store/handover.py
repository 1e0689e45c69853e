"""A commit that the node can finish if the writer's process dies, whenever that is, and that never happens twice.

The writer leaves a mark in each transaction, and tells the node the results before it commits. If the node has heard
nothing, nothing is on disk. Otherwise the mark says whether it is.
"""

import os
import socket
from collections.abc import Callable
from typing import NamedTuple

from django.db import OperationalError

from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.transaction import Groups, Results, StoreError, commit, is_locked, transact, unconfirmed

# The process and the role of the heartbeat that holds a writer's mark.
Writer = tuple[str, str]


class Prepared(NamedTuple):
    """Only the commit itself is still to come."""

    mark: float
    results: Results


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def commit_marked(groups: Groups, serial: bool, writer: Writer, tell: Callable[[Prepared], None]) -> None:
    """In the writer's process. If it raises, the node takes the batch over."""
    results: Results = []

    def mark(session: Session) -> None:
        session.change(sql.PUT_HEARTBEATS, [(*writer, session.now)])
        tell(Prepared(session.now, results))

    try:
        transact(groups, serial, results, mark)
    except OperationalError as error:
        if not is_locked(error):
            raise
        tell(Prepared(0.0, unconfirmed(groups, [], error)))  # The node would only wait as long again.


def take_over(groups: Groups, serial: bool, writer: Writer, prepared: Prepared | None) -> Results:
    """In the node, once that process has failed or ended."""
    if prepared is not None:
        [marks] = commit([(_last_marks, [writer])], False)
        assert marks
        if isinstance(marks[0], StoreError):
            return unconfirmed(groups, prepared.results, marks[0])
        if marks[0] == prepared.mark:
            return prepared.results
    return commit(groups, serial)


def _last_marks(session: Session, writers: list[Writer]) -> list[float]:
    return [session.query(sql.LOCK_HEARTBEAT, *writer)[0][0] for writer in writers]
