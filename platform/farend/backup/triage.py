"""Keeps a restored queue from repeating what the old installation is known to have sent, or may have."""

from functools import cache
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, QuerySet
from msgspec.structs import asdict

from farend.backup.archive import Ended
from flows.delivery.incoming import unsealed
from flows.delivery.ledger.entries import load_entries, needs_a_person, sealed, sending_again
from flows.delivery.queue import correlations
from flows.delivery.queue.causes import cause_in
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.delivery.store.session import Session
from flows.language.program import Program
from flows.language.walk import FindFlow, walk
from flows.models import Delivery, Effect, Flow, FlowVersion, Message
from flows.models.journal import FAILURES, Outcome
from flows.models.message import Mode, State
from tenants.crypto import UnsealError

IN_DOUBT = "restored from a backup: it may have been sent since, and it has a write that is not safe to repeat"
INCOMPLETE = (
    "finished during the backup, which may lack its forks, correlations, stored values or files; "
    "a retry makes them, and sends its writes again"
)
_QUEUED = (State.WAITING, State.RUNNING, State.BLOCKED)


class Counts(NamedTuple):
    queued: int
    finished: int
    in_doubt: int
    incomplete: int


def sort_out(ended: list[Ended], taken: float, send_waiting: bool) -> Counts:
    """The old installation may have gone on after the backup was `taken`. `send_waiting` says that it did not."""
    session = Session()
    # A version that was published during the backup is not in it.
    Message.objects.filter(version_id__gt=0).exclude(version_id__in=FlowVersion.objects.values("pk")).update(
        version_id=None
    )
    finished = sum(_finish(session, each) for each in ended)
    queued = Message.objects.exclude(mode=Mode.SYNC).filter(state__in=_QUEUED)
    suspects = queued.filter(state=State.RUNNING) if send_waiting else queued
    in_doubt = 0
    for tenant, flow, version_id in list(suspects.values_list("tenant", "flow", "version_id").distinct()):
        # One that has yet to write takes the live version or the canary, whichever it began on.
        canary = Flow.objects.filter(tenant__slug=tenant, name=flow).values_list("canary", flat=True).first()
        versions = {version_id, canary, None}
        if not all(_may_repeat(flow, programs_of(tenant, flow, each), session.now - taken) for each in versions):
            in_doubt += _hold(session, suspects.filter(lane=f"{tenant}/{flow}", version_id=version_id), IN_DOUBT)
    _mend_order()
    return Counts(queued.count(), finished, in_doubt, len(ended) - finished)


def _may_repeat(flow: str, find: FindFlow, age: float) -> bool:
    """Whether a message may run again with no ledger of what it did `age` seconds ago."""
    program, windows, varies = find(flow), [], False
    for visit in walk(program, program.main + program.fault, find) if program else ():
        if visit.footprint.unsafe or visit.step.file:  # The file's reader may have collected it since.
            return False
        call = visit.step.endpoint or visit.step.action
        if call and call.idempotency == "keyed":
            windows.append(call.idempotency_window or visit.program.idempotency_window)
            varies |= bool(visit.queued)  # A fork is a new message, with keys of its own.
        else:
            varies |= bool(call or visit.step.kv_get)  # A key is made from the request, which a fresh reply can change.
    return not windows or (not varies and age < min(windows))


def _finish(session: Session, ended: Ended) -> bool:
    """End it as the old installation did. False if it is held instead."""
    row = Message.objects.filter(id=ended.id)
    message = row.get()
    attempts = Delivery.objects.filter(message=message.id, id__gt=message.last_delivery or "")
    last = attempts.exclude(outcome__in=(Outcome.QUEUED, Outcome.REPLAYED)).order_by("id").last()
    if last is None:
        correlations.cancel(session, message.id)  # It ended without an attempt, so a person discarded it.
    elif _may_lack_traces(message, last):
        # What its ledger doubted at the snapshot is doubted no more, and there is no write to go on after.
        doubts = filter(needs_a_person, load_entries(message.id).values())
        if verdicts := [entry for doubt in doubts for entry in sending_again(doubt)]:
            Effect.objects.create(message=message.id, entries=sealed(verdicts))
        row.update(last_delivery=last.id)
        _hold(session, row, INCOMPLETE)
        return False
    if ended.state != State.OPEN:
        Effect.objects.filter(message=message.id).delete()
    if ended.state is None:
        row.delete()
    else:
        row.update(**asdict(ended), due=None, given_up=None, payload=None, order_key=None, closes=None)
    return True


def _may_lack_traces(message: Message, last: Delivery) -> bool:
    version_id = _version_id(message.tenant, message.flow, last.version)
    if version_id is None or (program := _program(version_id)) is None:
        return True
    try:
        subflow = unsealed(message.payload or b"").subflow
    except UnsealError:
        return True
    if subflow is None and program.correlation_key is not None:
        return True
    steps = program.entry(subflow) + (program.fault if last.outcome in FAILURES else ())
    return any(
        each.footprint.stores for each in walk(program, steps, programs_of(message.tenant, message.flow, version_id))
    )


def _hold(session: Session, messages: QuerySet[Message], reason: str) -> int:
    """Parked, so that a resend with its dedup key does not decide in a person's place."""
    return messages.update(
        state=State.PARKED,
        due=None,
        epoch=F("epoch") + 1,
        given_up=session.now,
        outcome=Outcome.UNKNOWN if reason == IN_DOUBT else Outcome.FAILED,
        reason=reason,
        cause=cause_in(reason),
    )


def _mend_order() -> None:
    """Only the oldest message of an order key may be due, and that may now be another."""
    ordered = Message.objects.filter(order_key__isnull=False)
    behind = Exists(ordered.filter(order_key=OuterRef("order_key"), seq__lt=OuterRef("seq")))
    ordered.filter(behind, state__in=(State.WAITING, State.RUNNING)).update(state=State.BLOCKED, due=None)
    ordered.filter(~behind, state=State.BLOCKED).update(state=State.WAITING, due=F("accepted"))


@cache
def _version_id(tenant: str, flow: str, number: int) -> int | None:
    versions = FlowVersion.objects.filter(flow__tenant__slug=tenant, flow__name=flow, number=number)
    return versions.values_list("pk", flat=True).first()


@cache
def programs_of(tenant: str, flow: str, version_id: int | None) -> FindFlow:
    """Finds the tenant's live flows by name, but `flow` in this version."""
    versions: dict[str, int | None] = dict(Flow.objects.filter(tenant__slug=tenant).values_list("name", "live"))
    versions[flow] = version_id or versions.get(flow)
    return lambda name: _program(versions.get(name))


@cache
def _program(version_id: int | None) -> Program | None:
    """A version that cannot run sends nothing."""
    try:
        return load_program(version_id) if version_id else None
    except BrokenVersion:
        return None
