"""Cuts a connection on which PostgreSQL owes an answer and is not working on one.

TCP's keepalives find a machine that has gone, but not a frozen backend, nor a proxy that passes nothing on.
"""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Thread, Timer
from typing import Any

from django.conf import settings
from django.db import connections

log = logging.getLogger(__name__)
_AWAITS_AN_ANSWER = 1  # libpq's PQTRANS_ACTIVE
_FORGET_SECONDS = 600
# Waiting for a lock or for the disk is work. Waiting for us is not.
_AT_WORK = (
    "SELECT pid, (state = 'active' AND wait_event_type IS DISTINCT FROM 'Client') "
    "OR state_change > clock_timestamp() - interval '1 second' FROM pg_stat_activity WHERE pid = ANY(%s)"
)
# Django's connections that are in use, each with the time at which that began.
_uses: set[tuple[Any, float]] = set()


@contextmanager
def cut_if_hung() -> Iterator[None]:
    """Around a use of this thread's connection, which then fails as if the server had dropped it."""
    wrapper = connections["default"]
    if wrapper.vendor != "postgresql":
        yield
        return
    _start_watching()
    _uses.add(use := (wrapper, time.monotonic()))
    try:
        yield
    finally:
        _uses.discard(use)


@cache
def _start_watching() -> None:
    Thread(target=_watch, name="hangs", daemon=True).start()


def _watch() -> None:
    # Soon enough for the leases to be renewed on a new connection.
    usual = patience = max(settings.FAREND_LEASE / 4, 1)
    last_cut = 0.0
    while True:
        time.sleep(usual / 4)
        now = time.monotonic()
        if now > last_cut + patience + _FORGET_SECONDS:
            patience = usual
        late = {use: pid for use in _uses.copy() if now > use[1] + patience and (pid := _awaited_backend(use[0]))}
        if not late:
            continue
        at_work = _ask_server(next(iter(late))[0], list(late.values()))
        hung = [
            (use[0], pid)
            for use, pid in late.items()
            if not (at_work and at_work.get(pid)) and use in _uses and _awaited_backend(use[0]) == pid
        ]
        for wrapper, _ in hung:
            log.warning("A connection to the database has not answered for %g s, and is replaced.", patience)
            _cut(wrapper.connection)
        if at_work is not None and any(pid not in at_work for _, pid in hung):
            # Behind a pooler the server cannot vouch for work that is only long, and that must get through in the end.
            patience, last_cut = patience * 2, now


def _awaited_backend(wrapper: Any) -> int | None:
    with suppress(wrapper.Database.Error):
        if (raw := wrapper.connection) is not None and raw.pgconn.transaction_status == _AWAITS_AN_ANSWER:
            return int(raw.pgconn.backend_pid)
    return None


def _ask_server(wrapper: Any, pids: list[int]) -> dict[int, bool] | None:
    """Whether each backend that it knows is at work. None if a new connection gets no answer either."""
    try:
        with wrapper.Database.connect(**wrapper.get_connection_params(), autocommit=True) as raw:
            timer = Timer(5, _cut, [raw])
            timer.start()
            try:
                return dict(raw.execute(_AT_WORK, [pids]).fetchall())
            finally:
                timer.cancel()
    except wrapper.Database.Error:
        return None


def _cut(raw: Any) -> None:
    """Shutting the socket down wakes the thread that waits on it, and leaves the closing to that thread."""
    with suppress(Exception), socket.socket(fileno=os.dup(raw.fileno())) as copy:  # It may have closed by now.
        copy.shutdown(socket.SHUT_RDWR)
