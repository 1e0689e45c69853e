"""Prunes what has expired, in batches small enough that deliveries never wait long for the database."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django.db import OperationalError, connection, transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django_q.models import Schedule

from connectors.models import TriggerState
from flows.delivery.ids import first_id_at
from flows.delivery.runtime.node import Node
from flows.delivery.store import shrinking
from flows.delivery.store.disk import Level
from flows.delivery.store.session import Session
from flows.delivery.store.sql import ADD_REFUSALS
from flows.models import Correlation, Delivery, Effect, Heartbeat, Message, RefusalCount, Rollup, StoredValue
from flows.models.journal import Decision
from flows.models.monitoring import DAY, SLOTS
from tenants.models import Tenant

BATCH = 500
# Well within the job's time limit. What is left is taken at the next run.
SWEEP_SECONDS = 600
FULL_DISK_SWEEP_SECONDS = 2.0
REFUSAL_DAYS = 30
_SCHEDULE_ID = 2_000_000_000


def schedule_sweep() -> None:
    """Have the background cluster sweep every minute. The fixed id keeps nodes from adding one each."""
    options = {"schedule_type": Schedule.MINUTES, "minutes": 1, "kwargs": "q_options={'save': False}"}
    job = Schedule(pk=_SCHEDULE_ID, name="Retention", func=f"{__name__}.sweep", **options)
    Schedule.objects.bulk_create([job], ignore_conflicts=True)


async def make_room(node: Node) -> None:
    """While its disk is full a node sweeps by itself, since the background jobs need room to be started."""
    if node.disk.level >= Level.FULL:
        # A sweep that fails for want of room has nothing to add to what the log has said.
        with suppress(OperationalError):
            await asyncio.to_thread(_sweep_and_close, node.stopping.is_set)


def _sweep_and_close(is_stopping: Callable[[], bool]) -> None:
    try:
        sweep(is_stopping)
    finally:
        connection.close()


def sweep(is_stopping: Callable[[], bool] = lambda: False) -> int:
    """Gives the number of rows that went. It is safe to run at any time, and twice at once."""
    now, end = Session().now, time.monotonic() + SWEEP_SECONDS

    def stop() -> bool:
        return time.monotonic() >= end or is_stopping()

    # The sum keeps a deletion on its keys. PostgreSQL may expect few to have expired, and walk them all each time.
    expired = Message.objects.alias(end=F("expires") + 0).filter(end__lte=now)
    count = _prune(expired, stop, _forget_effects, _from_the_start(Message.objects.filter(expires__lte=now)))
    count += _prune(StoredValue.objects.filter(expires__lte=now).exclude(held_until__gt=now), stop)
    count += _prune(RefusalCount.objects.filter(hour__gt=0, hour__lt=now - REFUSAL_DAYS * DAY), stop, _keep_sums)
    count += _prune(Heartbeat.objects.filter(seen__lt=now - DAY), stop)
    # A watermark stays: a flow that was rolled back to its source would otherwise deliver everything again.
    idle = TriggerState.objects.filter(watermark=None, held_until__lt=now - DAY)
    count += _prune(idle.exclude(worked__gt=now - DAY).exclude(failed__gt=now - DAY), stop)
    for span, slots in SLOTS.items():
        count += _prune(Rollup.objects.filter(span=span, start__lt=now - span * slots), stop)
    has_ended = ~Exists(Message.objects.filter(id=OuterRef("message"), expires=None))
    finished = Delivery.objects.filter(has_ended)
    for slug, days in Tenant.objects.values_list("slug", "retention_days"):
        cutoff = now - days * DAY
        # Only the search names the tenant. A deletion that did would walk the tenant's index for each batch.
        ended = Correlation.objects.filter(ended__lt=cutoff)
        count += _prune(ended, stop, batches=_from_the_start(ended.filter(tenant=slug)))
        count += _prune(Decision.objects.filter(has_ended, tenant=slug, at__lt=cutoff), stop)
        count += _prune(finished, stop, batches=_by_id(finished.filter(tenant=slug, id__lt=first_id_at(cutoff))))
    shrinking.give_back(stop)
    return count


def _prune(
    rows: QuerySet[Any],
    stop: Callable[[], bool],
    before: Callable[[QuerySet[Any]], None] | None = None,
    batches: Iterator[list[Any]] | None = None,
) -> int:
    count, batches = 0, batches or _from_the_start(rows)
    while not stop() and (keys := next(batches, None)):
        began = time.monotonic()
        count += _delete(rows, keys, before)
        # Leave the database to deliveries for at least half of the time.
        time.sleep(time.monotonic() - began)
    return count


def _delete(rows: QuerySet[Any], keys: list[Any], before: Callable[[QuerySet[Any]], None] | None) -> int:
    try:
        with shrinking.sparingly(), transaction.atomic():
            # The conditions are checked again: a duplicate may have taken a message up in the meantime.
            batch = rows.filter(pk__in=keys)
            if before is not None:
                before(batch)
            return batch.delete()[0]
    except OperationalError as error:
        if len(keys) == 1 or not shrinking.is_out_of_room(error):
            raise
    half = len(keys) // 2
    return _delete(rows, keys[:half], before) + _delete(rows, keys[half:], before)


def _from_the_start(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    while keys := list(rows.values_list("pk", flat=True)[:BATCH]):
        yield keys


def _by_id(rows: QuerySet[Delivery]) -> Iterator[list[str]]:
    """The rows of dead letters stay, so each batch goes on from the last rather than passing them all again."""
    ids = [""]
    while ids := list(rows.filter(id__gt=ids[-1]).order_by("id").values_list("id", flat=True)[:BATCH]):
        yield ids


def _keep_sums(refusals: QuerySet[RefusalCount]) -> None:
    """The metrics count refusals since the beginning, and a counter must never fall."""
    for row in refusals.select_for_update().values_list("tenant", "flow", "door", "reason", "count"):
        Session().change(ADD_REFUSALS, [(0.0, *row)])


def _forget_effects(messages: QuerySet[Message]) -> None:
    Effect.objects.filter(message__in=list(messages.select_for_update().values_list("id", flat=True))).delete()
