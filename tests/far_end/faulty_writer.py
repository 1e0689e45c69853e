"""Has a real writer's process fail at a chosen point of its commit. `main` is for `farend shell`."""

import asyncio
import json
import os
import signal
import threading
import time

from django.db import connection, transaction

from flows.delivery.store import writer
from flows.models import Effect

# Beyond the patience of 1 s that goes with the test's lease.
LONG_SECONDS = 1.4


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def stop():
    os.kill(os.getpid(), signal.SIGSTOP)


def take_long(pauses):
    """PostgreSQL must do it itself, or it would end the transaction as an idle one."""
    if connection.vendor == "postgresql":
        connection.connection.execute("SELECT pg_sleep(%s)", [LONG_SECONDS])
    else:
        for _ in range(pauses):
            time.sleep(LONG_SECONDS / pauses)


def before_commit(fault):
    commit = connection.commit

    def faulty_commit():
        connection.commit = commit
        fault()
        commit()

    connection.commit = faulty_commit


FAULTS = {
    "dies at work": die,
    "dies before its commit": lambda: before_commit(die),
    "dies after its commit": lambda: transaction.on_commit(die),
    "is stopped before its commit": lambda: before_commit(stop),
    "hangs": lambda: threading.Event().wait(),
    "works long": lambda: take_long(pauses=100),
    "has a slow disk": lambda: before_commit(lambda: take_long(pauses=1)),
}


def add_rows(session, items):
    """Gives the process that did it."""
    for name, node in items:
        if name:
            Effect.objects.create(message=name, entries=b"")
        if name and os.getpid() != node:
            FAULTS[name]()
    return [os.getpid()] * len(items)


async def _try_each():
    store, node, report = writer.Store(), os.getpid(), {}
    sharing = asyncio.create_task(store.share_the_load())
    for name in FAULTS:
        while node in await asyncio.gather(*(store.submit(add_rows, ("", node)) for _ in range(10))):
            await asyncio.sleep(0.05)
        done, stalled = store.submit(add_rows, (name, node)), False
        while not (await asyncio.wait([done], timeout=0.01))[0]:
            stalled |= store.stalled
        report[name] = {"by": "node" if done.result() == node else "writer", "stalled": stalled}
    sharing.cancel()
    return report


def main():
    writer._RESTART_SECONDS = 0
    print(json.dumps(asyncio.run(_try_each())))
