"""A worker's claim may be on disk although its commit failed. Its intents would then park writes that never began."""

import asyncio
from collections.abc import Callable

from django.conf import settings
from django.db.models import F

from flows.delivery.queued import Taken
from flows.delivery.sql import Session
from flows.delivery.store import Store, StoreDown
from flows.models import Message
from flows.models.message import State

# The end of the lease, and the `seq` of each message.
_Claimed = tuple[float, list[int]]


def claim(store: Store, take: Callable[[Session], list[Taken]], serial: bool) -> asyncio.Future[list[Taken]]:
    tries: list[_Claimed] = []

    def take_and_note(session: Session) -> list[Taken]:
        if taken := take(session):
            tries.append((session.now + settings.FAREND_LEASE, [each.seq for each in taken]))
        return taken

    def check(done: asyncio.Future[list[Taken]]) -> None:
        if tries and not done.cancelled() and isinstance(done.exception(), StoreDown):
            store.owe(_give_back, tries[-1])

    done = store.write(take_and_note, serial)
    done.add_done_callback(check)
    return done


def _give_back(session: Session, claims: list[_Claimed]) -> None:
    for lease_end, seqs in claims:
        messages = Message.objects.filter(seq__in=seqs)
        list(messages.select_for_update().values_list("seq"))  # Waits for a commit that is still under way.
        # Had our claim not committed, the next would have the same epoch. Only the lease's end tells them apart.
        ours = messages.filter(state=State.RUNNING, due=lease_end)
        ours.filter(epoch=1).update(first_write=None)
        ours.update(state=State.WAITING, due=session.now, attempts=F("attempts") - 1)
