"""What a person can do with a message that was given up or parked."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet
from msgspec.structs import replace

from connectors.calls import Decided, Reply
from flows.delivery.ledger.entries import Entry, keeping, load_entries, needs_a_person, sealed, sending_again
from flows.delivery.ledger.questions import blocker_of
from flows.delivery.queue import correlations
from flows.delivery.queue.causes import REASON_LENGTH, cause_in
from flows.delivery.store import sql
from flows.delivery.store.session import Session, writing
from flows.message.body import JSON, Body
from flows.message.errors import MessageError
from flows.models import Delivery, Effect, Message
from flows.models.journal import Decision
from flows.models.message import Mode, State
from tenants import audit

Verdict = Decision.Verdict
# The places of the writes that a decision is about. With none, it is about the only one.
Steps = Sequence[str]
EVERY_WRITE = ("*",)
_KIND_NAMES = {"intent": "unknown", "asked": "reply"}
_MOST_NAMED = 20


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
        "writes": [{"step": entry.place, "kind": kind_of(entry)} for entry in questions(message)],
    }


def kind_of(question: Entry) -> str:
    return _KIND_NAMES.get(question.kind, question.kind)


def find(some_id: str) -> Message | None:
    """By the message's id, or by the id of any of its deliveries."""
    of_delivery = Delivery.objects.filter(pk=some_id).values("message")
    return dead_letters().filter(Q(id=some_id) | Q(id__in=of_delivery)).first()


def retry(ids: Iterable[str], steps: Steps = ()) -> int:
    """Queue each again, on the live version. A parked write is sent again; finished ones are not."""
    with writing(serial=True) as session:
        messages = _locked(ids)
        for message in messages:
            doubts = _chosen(message, steps)
            _decide(
                session, message, Verdict.RETRIED, doubts, [entry for each in doubts for entry in sending_again(each)]
            )
        _record(Verdict.RETRIED, messages, steps)
    return len(messages)


def resolve(ids: Iterable[str], steps: Steps = ()) -> int:
    """The parked write stands as it was sent, and the flow goes on after its step."""
    with writing(serial=True) as session:
        messages, decided = _locked(ids), Decided(audit.actor(), session.now, gave_reply=False)
        for message in messages:
            if not (doubts := _chosen(message, steps)) and not questions(message):
                raise DeadLetterError(f"{message.id} has no write in doubt to resolve; retry or discard it")
            _decide(
                session,
                message,
                Verdict.RESOLVED,
                doubts,
                [entry for each in doubts for entry in keeping(each, decided)],
            )
        _record(Verdict.RESOLVED, messages, steps)
    return len(messages)


def resolve_with(given: Given, ids: Iterable[str]) -> int:
    """Resolve, and go on as if the far end had answered so. A reply that was given before may be replaced."""
    reply = _as_reply(given)
    with writing(serial=True) as session:
        messages = _locked(ids)
        for message in messages:
            write = _answered_by(given, message)
            decided = Decided(audit.actor(), session.now, gave_reply=True)
            *others, kept = keeping(write, decided)
            answered = replace(kept, kind="given", reply=reply, decided=decided)
            _decide(session, message, Verdict.RESOLVED, [write], [*others, answered])
            detail = f"{message.id} with a reply for {write.place}"
            audit.record(message.tenant, "dead_letter.resolved", message.flow, detail, message.flow)
    return len(messages)


def questions(message: Message) -> list[Entry]:
    """The writes that wait for a person, in the order in which they were made."""
    entries = load_entries(message.id).values() if message.state == State.PARKED else ()
    return [entry for entry in entries if needs_a_person(entry)][::-1]


def in_doubt(message: Message) -> list[Entry]:
    return list(filter(needs_a_verdict, questions(message)))


def needs_a_verdict(entry: Entry) -> bool:
    """It needs a decision, and not just its reply."""
    return needs_a_person(entry) and entry.kind != "asked"


def open_to_reply(message: Message) -> list[Entry]:
    """The writes that wait for a person and have no reply, and then those whose reply a person gave."""
    entries = load_entries(message.id).values()
    waiting = [entry for entry in entries if needs_a_person(entry) and entry.reply is None]
    return sorted(waiting, key=lambda entry: entry.place) + [entry for entry in entries if entry.kind == "given"]


def discard(ids: Iterable[str]) -> int:
    """Forget each message: its key is free again, its correlations are cancelled, and its order goes on."""
    with writing(serial=True) as session:
        messages = _locked(ids)
        correlations.cancel_all(session, [message.id for message in messages])
        Decision.objects.bulk_create(decision(session, message, Verdict.DISCARDED) for message in messages)
        session.change(sql.DROP_MESSAGES, [(message.id, message.epoch) for message in messages])
        session.change(sql.DROP_EFFECTS, [(message.id,) for message in messages])
        session.change(sql.UNBLOCK_OLDEST, [(bytes(message.order_key),) for message in messages if message.order_key])
        _record(Verdict.DISCARDED, messages)
    return len(messages)


def _locked(ids: Iterable[str]) -> list[Message]:
    return list(dead_letters().filter(id__in=list(ids)).select_for_update().order_by("seq"))


def _record(verb: str, messages: list[Message], steps: Steps = ()) -> None:
    record_each_flow(f"dead_letter.{verb}", messages, f" at {', '.join(steps)}" if steps else "")


def record_each_flow(action: str, messages: list[Message], remark: str = "") -> None:
    """One entry in the audit trail for each flow, with the ids of its messages."""
    by_flow: dict[tuple[str, str], list[str]] = {}
    for message in messages:
        by_flow.setdefault((message.tenant, message.flow), []).append(message.id)
    for (tenant, flow), ids in by_flow.items():
        audit.record(tenant, action, flow, " ".join(ids) + remark, flow)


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


def _chosen(message: Message, steps: Steps) -> list[Entry]:
    """One decision never covers several writes unless the person says so: one of them may have arrived, and one not."""
    doubts = {entry.place: entry for entry in in_doubt(message)}
    if steps == EVERY_WRITE or (not steps and len(doubts) <= 1):
        return list(doubts.values())
    if steps and set(steps) <= doubts.keys():
        return [doubts[place] for place in dict.fromkeys(steps)]
    names = ", ".join(list(doubts)[:_MOST_NAMED]) + ", …" * (len(doubts) > _MOST_NAMED)
    if not steps:
        raise DeadLetterError(f"{message.id} has {len(doubts)} writes in doubt; decide each by its step: {names}")
    wrong = next(place for place in steps if place not in doubts)
    raise DeadLetterError(f"{message.id} has no write in doubt at `{wrong}`" + f"; it has {names}" * bool(names))


def _decide(session: Session, message: Message, verdict: str, writes: list[Entry], entries: list[Entry]) -> None:
    """The message stays parked until its last write in doubt is decided."""
    decided = {write.place for write in writes}
    left = [entry for entry in questions(message) if entry.place not in decided]
    gave_reply = any(entry.kind == "given" for entry in entries)
    places = [write.place for write in writes] or [""]
    Decision.objects.bulk_create(decision(session, message, verdict, place, gave_reply) for place in places)
    row = Message.objects.filter(seq=message.seq)
    if doubts := [entry for entry in left if entry.kind != "asked"]:
        reason = blocker_of(doubts).message[:REASON_LENGTH]
        row.update(epoch=message.epoch + 1, reason=reason, cause=cause_in(reason))
    else:
        entries = entries + [entry for each in left for entry in sending_again(each)]
        # A restore may have held several messages of one order key.
        behind = message.order_key and Message.objects.filter(order_key=message.order_key, seq__lt=message.seq).exists()
        row.update(
            state=State.BLOCKED if behind else State.WAITING,
            mode=Mode.QUEUE if message.mode == Mode.QUEUE else Mode.ADOPTED,
            due=None if behind else session.now,
            epoch=message.epoch + 1,
            attempts=0,
            version_id=None,
            given_up=None,
            awaits=None,
        )
    if entries:
        Effect.objects.create(message=message.id, entries=sealed(entries))


def decision(session: Session, message: Message, verdict: str, place: str = "", gave_reply: bool = False) -> Decision:
    about = {"message": message.id, "tenant": message.tenant, "place": place}
    return Decision(**about, verdict=verdict, gave_reply=gave_reply, author=audit.actor(), at=session.now)
