"""Keeps a restored installation from making again the messages that the old one has made since the backup."""

from collections.abc import Iterator
from contextlib import closing, suppress

from django.conf import settings
from django.db.models import F, Min

from connectors.files.claims import claims_of
from connectors.files.inbox import Inbox
from connectors.files.local import open_folder
from farend.backup.triage import programs_of
from flows.delivery.queue import correlations
from flows.delivery.store.session import Session
from flows.doors.schedule import latest_due
from flows.language.program import Files, Program, Trigger
from flows.language.walk import FindFlow, walk
from flows.models import BulkJob, Flow, ScheduleState


def pause_flows(taken: float, with_files: bool) -> dict[str, str]:
    """Pause each flow that would repeat a write by itself. Gives their names, each with the reason."""
    paused = {}
    for flow in Flow.objects.filter(live__isnull=False).select_related("tenant").order_by("tenant__slug", "name"):
        find = programs_of(flow.tenant.slug, flow.name, None)
        program = find(flow.name)
        if program and _repeats_do_harm(program, find) and (why := list(_repeats(flow, program, taken, with_files))):
            Flow.objects.filter(pk=flow.pk).update(paused=True)
            paused[str(flow)] = "; ".join(why)
    return paused


def stop_bulk_jobs() -> int:
    """The old installation has probably sent their dead letters. Gives how many of those they had left."""
    jobs = BulkJob.objects.filter(position__lt=F("total")).exclude(action="discard")
    left = sum(total - position for total, position in jobs.values_list("total", "position"))
    jobs.update(total=F("position"), messages=[])
    return left


def _repeats_do_harm(program: Program, find: FindFlow) -> bool:
    """A message that is made again is a new one, with new idempotency keys. Its file may have been collected."""
    for visit in walk(program, program.main + program.fault, find):
        call = visit.step.endpoint or visit.step.action
        if visit.step.file or (call and call.footprint().writes and call.idempotency != "inherent"):
            return True
    return False


def _repeats(flow: Flow, program: Program, taken: float, with_files: bool) -> Iterator[str]:
    tenant, trigger, now = flow.tenant.slug, program.trigger, Session().now
    if program.files and _has_files(tenant, flow.name, program.files, with_files):
        yield f"the files in {program.files.dir} may have been sent since"
    if trigger is not None and _keeps_its_place_here(trigger):
        yield "its poll goes on from where it was at the backup"
    since = ScheduleState.objects.filter(tenant=tenant, flow=flow.name)
    last = since.aggregate(last=Min("last_due"))["last"] or taken
    if any(latest_due(line, program.timezone, last, now) is not None for line in program.schedules):
        yield "its schedule may have run since"
    if correlations.overdue(now).filter(tenant=tenant, timeout_flow=flow.name).exists():
        yield "it handles the timeouts of correlations that may have ended since"


def _keeps_its_place_here(trigger: Trigger) -> bool:
    """A broker knows what it has delivered, and a server's folder what has been taken from it."""
    binding = trigger.entry.binding("")
    return trigger.spec.kind == "poll" and not (binding and binding.paces_itself(trigger.spec.name))


def _has_files(tenant: str, flow: str, files: Files, restored: bool) -> bool:
    """An inbox that has survived holds only new files. Those in processing/ may have been taken either way."""
    with (
        suppress(OSError),
        closing(open_folder(settings.FAREND_FILES / tenant)) as root,
        closing(root.folder(files.dir)) as directory,
    ):
        return bool(claims_of(flow, directory) or (restored and Inbox(files).candidates(directory)))
    return False
