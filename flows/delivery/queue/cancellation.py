"""Takes messages out of the queue for good, and keeps what a later duplicate must know."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from django.db.models import F

from flows.delivery.incoming import Incoming, unsealed
from flows.delivery.queue import correlations
from flows.delivery.queue.dead_letters import decision
from flows.delivery.recording.record import Part, Record, encode_record
from flows.delivery.runtime.versions import BrokenVersion, program_of
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.language.program import DEDUP_WINDOW
from flows.models import Decision, Delivery, FlowVersion, Message
from flows.models.journal import Outcome
from flows.models.message import CANCELLED, State
from tenants.crypto import UnsealError


class Terms(NamedTuple):
    version: int
    dedup_window: float


TermsOf = Callable[[str, str], Terms]


def terms_of(tenant: str, flow: str) -> Terms:
    """Of the live version, or else of the last."""
    versions = FlowVersion.objects.filter(flow__tenant__slug=tenant, flow__name=flow)
    version = versions.filter(flow__live=F("pk")).first() or versions.order_by("number").last()
    if version is None:
        return Terms(0, DEDUP_WINDOW)
    try:
        return Terms(version.number, program_of(version).dedup_window)
    except BrokenVersion:
        return Terms(version.number, DEDUP_WINDOW)


def cancel(session: Session, messages: list[Message], terms_of: TermsOf) -> None:
    """The messages are locked, in a serial transaction. One with a dedup key stays `open`, with its ledger."""
    _journal(messages, terms_of)
    Decision.objects.bulk_create(decision(session, each, Decision.Verdict.CANCELLED) for each in messages)
    correlations.cancel_all(session, [each.id for each in messages])
    by_window = defaultdict(list)
    for message in messages:
        if message.dedup is not None:
            by_window[terms_of(message.tenant, message.flow).dedup_window].append(message.seq)
    for window, numbers in by_window.items():
        Message.objects.filter(seq__in=numbers).update(
            state=State.OPEN,
            epoch=F("epoch") + 1,
            expires=session.now + window,
            outcome=Outcome.FAILED,
            reason=CANCELLED,
            **dict.fromkeys(("due", "awaits", "payload", "order_key", "closes")),
        )
    keyless = [each for each in messages if each.dedup is None]
    session.change(sql.DROP_MESSAGES, [(each.id, each.epoch) for each in keyless])
    session.change(sql.DROP_EFFECTS, [(each.id,) for each in keyless])
    session.change(sql.UNBLOCK_OLDEST, list({(bytes(each.order_key),) for each in messages if each.order_key}))


def _journal(messages: list[Message], terms_of: TermsOf) -> None:
    """A fork or a schedule's run has no row before its first attempt, and the decision needs one to be shown on."""
    shown = set(Delivery.objects.filter(message__in=[each.id for each in messages]).values_list("message", flat=True))
    unseen = Message.objects.filter(seq__in=[each.seq for each in messages if each.id not in shown])
    rows = [_receipt(each, terms_of(each.tenant, each.flow).version) for each in unseen.iterator(10)]
    Delivery.objects.bulk_create(rows, ignore_conflicts=True)


def _receipt(message: Message, version: int) -> Delivery:
    """Without the body: only a flow that can run knows how to mask it."""
    try:
        incoming = unsealed(message.payload or b"")
    except UnsealError:
        incoming = Incoming("", "", b"")
    received = Part([], incoming.content_type, b"", len(incoming.body))
    return Delivery(
        id=message.id,
        tenant=message.tenant,
        flow=message.flow,
        version=version,
        door=incoming.door,
        outcome=Outcome.QUEUED,
        status=202,
        started=message.accepted,
        duration=0.0,
        message=message.id,
        parent=incoming.parent,
        detail=encode_record(Record("", "", received, [], None, [], 0, message.accepted)),
    )
