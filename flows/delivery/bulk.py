"""Decides many dead letters, a batch at a time: at once, or in the background."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from django.db.models import F
from django_q.tasks import async_task

from flows.delivery.queue import dead_letters
from flows.delivery.queue.causes import Cause
from flows.delivery.queue.groups import Plan
from flows.delivery.store.session import writing
from flows.models import BulkJob
from flows.models.bulk import BulkAction
from tenants import audit

BATCH = 100
# A long job hands over to a new task this often, so that other background work gets its turn.
TURN_SECONDS = 20
KEPT_SECONDS = 7 * 86400
ACTIONS: dict[str, Callable[..., int]] = {
    "retry": dead_letters.retry,
    "resolve": dead_letters.resolve,
    "discard": dead_letters.discard,
}
# A job for parked messages holds only those whose every write the person has decided.
_JOBS: dict[str, Callable[..., int]] = ACTIONS | {
    BulkAction.RESOLVE: partial(dead_letters.resolve, steps=dead_letters.EVERY_WRITE),
    BulkAction.RESEND: partial(dead_letters.retry, steps=dead_letters.EVERY_WRITE),
}


def decide(action: Callable[[list[str]], int], seen: list[tuple[str, int]]) -> int:
    """Act on those that still have the epoch that the person saw. The others may since have made a write in doubt."""
    epochs = dict(seen)
    with writing(serial=True):
        now = dead_letters.dead_letters().filter(id__in=epochs).select_for_update().values_list("id", "epoch")
        return action([message for message, epoch in now if epochs[message] == epoch])


def carry_out(plan: Plan, steps: dead_letters.Steps = ()) -> Iterator[int]:
    """Gives the number that each batch has changed."""
    action, took = partial(ACTIONS[plan.action], steps=steps) if steps else ACTIONS[plan.action], 0.0
    for first in range(0, len(plan.seen), BATCH):
        time.sleep(took)  # Leave the database to deliveries for at least half of the time.
        began = time.monotonic()
        yield decide(action, plan.seen[first : first + BATCH])
        took = time.monotonic() - began


def start(action: str, cause: Cause, seen: list[tuple[str, int]], author: str) -> BulkJob:
    """The first batch is done at once, so a small job is finished when this returns."""
    now = time.time()
    BulkJob.objects.filter(created__lt=now - KEPT_SECONDS, position__gte=F("total")).delete()
    with writing(serial=True):
        job = BulkJob.objects.create(
            tenant=cause.tenant,
            flow=cause.flow,
            action=action,
            author=author,
            created=now,
            messages=seen,
            total=len(seen),
        )
        if _advance(job):
            _continue_later(job)
    return job


def run(job_id: int) -> None:
    """Safe to run twice, and twice at once: the position moves in the batch's own transaction."""
    job, stop = BulkJob.objects.get(pk=job_id), time.monotonic() + TURN_SECONDS
    while (began := time.monotonic()) < stop:
        if not _advance(job):
            return
        # Leave the database to deliveries for at least half of the time.
        time.sleep(time.monotonic() - began)
    _continue_later(job)


def _continue_later(job: BulkJob) -> None:
    async_task(f"{__name__}.run", job.pk, q_options={"save": False})


def _advance(job: BulkJob) -> bool:
    """Whether any are left."""
    stored = BulkJob.objects.filter(pk=job.pk)
    with writing(serial=True), audit.acting(job.author, "admin"):
        position: int = stored.values_list("position", flat=True).get()
        changed = decide(_JOBS[job.action], job.messages[position : position + BATCH])
        position = min(position + BATCH, job.total)
        stored.update(position=position, changed=F("changed") + changed)
        if position == job.total:
            stored.update(messages=[])
    return position < job.total
