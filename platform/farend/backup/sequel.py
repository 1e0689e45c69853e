"""What became of the snapshot's unfinished messages while the backup was taken."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from zipfile import ZipFile

from django.apps.registry import Apps
from django.db.models import Max, Model, Q, QuerySet

from farend.backup import tables
from farend.backup.archive import Ended, Sequel
from flows.delivery.store.session import Session
from flows.models import Delivery, Effect, Message
from flows.models.message import State

WAIT_SECONDS = 3.0
_LOOK_SECONDS = 0.05
_IDS_AT_ONCE = 500


class Watch:
    """Make it within the snapshot."""

    def __init__(self) -> None:
        unfinished = Message.objects.filter(expires=None)
        self._last = unfinished.aggregate(last=Max("seq"))["last"] or 0
        # The epoch rises with every change, but for the ledger of a running message.
        self._epochs = {
            message: None if state == State.RUNNING else epoch
            for message, state, epoch in unfinished.values_list("id", "state", "epoch").iterator()
        }

    @contextmanager
    def later_moment(self) -> Iterator[None]:
        """The first moment at which none of them runs or is due, if that comes soon."""
        stop = time.monotonic() + WAIT_SECONDS
        while True:
            busy = Q(state=State.RUNNING, due__isnull=False) | Q(due__lte=Session().now)
            with tables.one_moment():
                if time.monotonic() >= stop or not Message.objects.filter(busy, seq__lte=self._last).exists():
                    yield
                    return
            time.sleep(_LOOK_SECONDS)

    def dump(self, archive: ZipFile) -> Sequel:
        """Of each message that has changed: its row or its end, its ledger and its journal."""
        left, moved = self._epochs, []
        for message, epoch in Message.objects.filter(expires=None).values_list("id", "epoch").iterator():
            if left.pop(message, epoch) != epoch:
                moved.append(message)
        ended = {message: Ended(message) for message in left}
        for rows in _among(Message, "id", list(ended)):
            ended |= {row["id"]: Ended(**row) for row in rows.values(*Ended.__struct_fields__)}
        changed = [*moved, *ended]
        parts = ((Message, "id", moved), (Effect, "message", changed), (Delivery, "message", changed))
        saved = [tables.dump(archive, model, "sequel", _among(model, field, ids)) for model, field, ids in parts]
        return Sequel(moved, list(ended.values()), saved)


def load(archive: ZipFile, sequel: Sequel, registry: Apps) -> None:
    """The messages that ended keep their rows from the snapshot, since some must be held."""
    for rows in _among(registry.get_model("flows.message"), "id", sequel.moved):
        rows.delete()
    for table in sequel.tables:
        tables.load(archive, table, registry.get_model(table.model), merge=True)


def _among(model: type[Model], field: str, ids: list[str]) -> Iterator[QuerySet[Any]]:
    for start in range(0, len(ids), _IDS_AT_ONCE):
        yield model._base_manager.filter(**{f"{field}__in": ids[start : start + _IDS_AT_ONCE]})
