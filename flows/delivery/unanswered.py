"""A worker's claim may be on disk although its commit failed. Its intents would then park writes that never began."""

from django.db.models import F

from flows.delivery.queued import Taken
from flows.delivery.sql import Session
from flows.models import Message
from flows.models.message import State


def give_back(session: Session, claims: list[list[Taken]]) -> None:
    for taken in claims:
        messages = Message.objects.filter(seq__in=[each.seq for each in taken])
        list(messages.select_for_update().values_list("seq"))  # Waits for a commit that is still under way.
        # Had our claim not committed, the next would have the same epoch. Only the lease's end tells them apart.
        ours = messages.filter(state=State.RUNNING, due=taken[0].lease_end)
        ours.filter(epoch=1).update(first_write=None)
        ours.update(state=State.WAITING, due=session.now, attempts=F("attempts") - 1)
