"""What a person can do with a message that was given up or parked."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from connectors.calls import Reply
from flows.delivery.ledger.entries import Entry, keeping, load_entries, needs_a_person, sealed, sending_again
from flows.delivery.queue import correlations
from flows.delivery.store import sql
from flows.delivery.store.session import Session, writing
from flows.message.body import JSON, Body
from flows.message.errors import MessageError
from flows.models import Delivery, Effect, Message
from flows.models.message import Mode, State
from tenants import audit


class DeadLetterError(Exception):
    """Says why nothing was changed."""


class Given(NamedTuple):
    """A far end's reply, as a person brings it. `step` is the write's place, needed only if several lack a reply."""

    body: bytes
    content_type: str = JSON
    status: int = 200
    headers: Sequence[tuple[str, str]] = ()
    step: str = ""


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
    with writing(serial=True) as session:
        messages = _locked(ids)
        for message in messages:
            parked = message.state == State.PARKED
            _requeue(session, message, _verdicts(message, sending_again) if parked else [])
        _record("retried", messages)
    return len(messages)


def resolve(ids: Iterable[str]) -> int:
    """The parked write stands as it was sent, and the flow goes on after its step."""
    with writing(serial=True) as session:
        messages = _locked(ids)
        for message in messages:
            verdicts = _verdicts(message, keeping) if message.state == State.PARKED else []
            if not verdicts:
                raise DeadLetterError(f"{message.id} has no write in doubt to resolve; retry or discard it")
            _requeue(session, message, verdicts)
        _record("resolved", messages)
    return len(messages)


def resolve_with(given: Given, ids: Iterable[str]) -> int:
    """Resolve, and go on as if the far end had answered so. A reply that was given before may be replaced."""
    reply = _as_reply(given)
    with writing(serial=True) as session:
        messages = _locked(ids)
        for message in messages:
            write = _answered_by(given, message)
            answered = Entry("given", write.place, write.digest, reply, former=write.former)
            _requeue(session, message, [*_verdicts(message, keeping), answered])
            detail = f"{message.id} with a reply for {write.place}"
            audit.record(message.tenant, "dead_letter.resolved", message.flow, detail, message.flow)
    return len(messages)


def open_to_reply(message: Message) -> list[Entry]:
    """The writes that wait for a person and have no reply, and then those whose reply a person gave."""
    entries = load_entries(message.id).values()
    waiting = [entry for entry in entries if needs_a_person(entry) and entry.reply is None]
    return sorted(waiting, key=lambda entry: entry.place) + [entry for entry in entries if entry.kind == "given"]


def discard(ids: Iterable[str]) -> int:
    """Forget each message: its key is free again, its correlations are cancelled, and its order goes on."""
    with writing(serial=True) as session:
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


def _as_reply(given: Given) -> Reply:
    if not 200 <= given.status <= 599:
        raise DeadLetterError(f"a reply's status is from 200 to 599, not {given.status}")
    headers = [(name.lower(), value) for name, value in given.headers]
    content_type = dict(headers).get("content-type", given.content_type)
    try:
        Body.of_bytes(given.body, content_type).value  # noqa: B018
    except MessageError as error:
        raise DeadLetterError(f"the reply cannot be read as {content_type}: {error}") from error
    others = [header for header in headers if header[0] != "content-type"]
    return Reply(given.status, [("content-type", content_type), *others], given.body)


def _answered_by(given: Given, message: Message) -> Entry:
    writes = open_to_reply(message)
    if not writes:
        raise DeadLetterError(f"no write of {message.id} lacks its reply")
    if given.step:
        meant = [write for write in writes if write.place == given.step]
    else:
        meant = [write for write in writes if write.kind != "given"] or writes
    if len(meant) != 1:
        problem = f"`{given.step}` takes no reply" if given.step else "several writes could take this reply"
        raise DeadLetterError(
            f"{problem}; as its step, name one of {', '.join(each.place for each in meant or writes)}"
        )
    return meant[0]


def _verdicts(message: Message, verdict: Callable[[Entry], list[Entry]]) -> list[Entry]:
    doubts = filter(needs_a_person, load_entries(message.id).values())
    return [entry for doubt in doubts for entry in verdict(doubt)]


def _requeue(session: Session, message: Message, entries: list[Entry]) -> None:
    if entries:
        Effect.objects.create(message=message.id, entries=sealed(entries))
    # A restore may have held several messages of one order key.
    behind = message.order_key and Message.objects.filter(order_key=message.order_key, seq__lt=message.seq).exists()
    Message.objects.filter(seq=message.seq).update(
        state=State.BLOCKED if behind else State.WAITING,
        mode=Mode.QUEUE if message.mode == Mode.QUEUE else Mode.ADOPTED,
        due=None if behind else session.now,
        epoch=message.epoch + 1,
        attempts=0,
        version_id=None,
        given_up=None,
    )
