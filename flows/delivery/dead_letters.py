"""What a person can do with a message that was given up or parked."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from django.db.models import Q, QuerySet

from flows.delivery import correlations, ledger, sql
from flows.delivery.ledger import Entry
from flows.models import Delivery, Effect, Message
from flows.models.message import Mode, State
from tenants import audit


class DeadLetterError(Exception):
    """Says why nothing was changed."""


def dead_letters() -> QuerySet[Message]:
    return Message.objects.filter(given_up__isnull=False).defer("payload", "answer")


def describe(message: Message) -> dict[str, Any]:
    return {
        **{name: getattr(message, name) for name in ("id", "tenant", "flow", "state", "outcome", "attempts")},
        "since": datetime.fromtimestamp(message.given_up or 0, UTC),
        "delivery": message.last_delivery,
        "reason": message.reason,
    }


def find(some_id: str) -> Message | None:
    """By the message's id, or by the id of any of its deliveries."""
    of_delivery = Delivery.objects.filter(pk=some_id).values("message")
    return dead_letters().filter(Q(id=some_id) | Q(id__in=of_delivery)).first()


def retry(ids: Iterable[str]) -> int:
    """Queue each again, on the live version. A parked write is sent again; finished ones are not."""
    with sql.writing() as session:
        messages = _locked(ids)
        for message in messages:
            _requeue(session, message, "void" if message.state == State.PARKED else None)
        _record("retried", messages)
    return len(messages)


def resolve(ids: Iterable[str]) -> int:
    """The parked write stands as it was sent, and the flow goes on after its step."""
    with sql.writing() as session:
        messages = _locked(ids)
        for message in messages:
            if message.state != State.PARKED:
                raise DeadLetterError(f"{message.id} has no write in doubt to resolve; retry or discard it")
            _requeue(session, message, "kept")
        _record("resolved", messages)
    return len(messages)


def discard(ids: Iterable[str]) -> int:
    """Forget each message: its key is free again, its correlations are cancelled, and its order goes on."""
    with sql.writing(serial=True) as session:
        messages = _locked(ids)
        for message in messages:
            correlations.cancel(session, message.id)
        session.change(sql.DROP_MESSAGES, [(message.id, message.epoch) for message in messages])
        session.change(sql.DROP_EFFECTS, [(message.id,) for message in messages])
        session.change(sql.UNBLOCK_OLDEST, [(bytes(message.order_key),) for message in messages if message.order_key])
        _record("discarded", messages)
    return len(messages)


def _locked(ids: Iterable[str]) -> list[Message]:
    return list(dead_letters().filter(id__in=list(ids)).select_for_update().order_by("seq"))


def _record(verb: str, messages: list[Message]) -> None:
    by_flow: dict[tuple[str, str], list[str]] = {}
    for message in messages:
        by_flow.setdefault((message.tenant, message.flow), []).append(message.id)
    for (tenant, flow), ids in by_flow.items():
        audit.record(tenant, f"dead_letter.{verb}", flow, " ".join(ids), flow)


def _requeue(session: sql.Session, message: Message, verdict: ledger.Kind | None) -> None:
    if verdict is not None:
        doubts = filter(ledger.needs_a_person, ledger.load_entries(message.id).values())
        entries = [Entry(verdict, doubt.place, doubt.digest, doubt.reply) for doubt in doubts]
        Effect.objects.create(message=message.id, entries=ledger.sealed(entries))
    Message.objects.filter(seq=message.seq).update(
        state=State.WAITING,
        mode=Mode.QUEUE if message.mode == Mode.QUEUE else Mode.ADOPTED,
        due=session.now,
        epoch=message.epoch + 1,
        attempts=0,
        version_id=None,
        given_up=None,
    )
