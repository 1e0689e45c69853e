"""The messages in the queue, and why each one waits."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from django.db.models import Min, Q, QuerySet

from flows.delivery.health.outage import Outage
from flows.delivery.health.table import outage_of
from flows.delivery.ledger.entries import CHECKED, Entry, load_ledgers
from flows.delivery.runtime.stored import masker_of, runnable
from flows.delivery.runtime.versions import BrokenVersion
from flows.delivery.store.session import Session
from flows.models import Delivery, FarEnd, Flow, Message
from flows.models.message import UNTIL_WOKEN, Mode, State

STATES = (State.WAITING.value, State.BLOCKED.value, State.RUNNING.value)
# A sync message has a row too while it runs, but a caller waits for that one.
QUEUED = Q(state__in=STATES) & ~Q(mode=Mode.SYNC)
_READ_AT_ONCE = 200
# A far end that is `up` still holds a flow which has yet to show that it works again.
_TROUBLES = {
    "down": "is down",
    "failing": "is failing",
    "paused": "has asked for a pause, or is at its rate limit",
    "up": "was failing, and waits for a trial",
}


class Hold(NamedTuple):
    """A far end that keeps a message from being tried. With `wakes`, its recovery wakes the message."""

    far_end: str
    state: str
    wakes: bool


class Waiting(NamedTuple):
    """`due` is None if no time will end the wait. `rest` says why the whole flow's queue rests."""

    message: Message
    reason: str
    due: float | None = None
    behind: str | None = None
    hold: Hold | None = None
    rest: str = ""

    @property
    def seq(self) -> int:
        return self.message.seq

    def describe(self) -> dict[str, Any]:
        message = self.message
        return {
            **{name: getattr(message, name) for name in ("id", "tenant", "flow", "state", "attempts")},
            "accepted": datetime.fromtimestamp(message.accepted, UTC),
            "due": None if self.due is None else datetime.fromtimestamp(self.due, UTC),
            "reason": self.reason,
            "behind": self.behind,
            "delivery": message.last_delivery,
        }


def queued(**conditions: Any) -> QuerySet[Message]:
    """Found through two partial indexes, since millions of finished messages may share the table."""
    rows = Message.objects.filter(**conditions).values("seq")
    blocked = rows.filter(order_key__isnull=False, order_key__gt=b"", state=State.BLOCKED)
    return Message.objects.filter(QUEUED, seq__in=rows.filter(due__isnull=False).union(blocked, all=True))


def named(ids: Sequence[str]) -> QuerySet[Message]:
    """Each by the message's id, or by the id of any of its deliveries."""
    messages = dict(Delivery.objects.filter(pk__in=ids).values_list("id", "message"))
    return Message.objects.filter(QUEUED, id__in=[messages.get(each) or each for each in ids])


def explained(messages: QuerySet[Message], reason: str = "") -> Iterator[Waiting]:
    """Oldest first, and only those whose reason contains this text. It reads a few at a time."""
    numbers, reasons = sorted(messages.values_list("seq", flat=True)), _Reasons()
    for start in range(0, len(numbers), _READ_AT_ONCE):
        some = Message.objects.filter(QUEUED, seq__in=numbers[start : start + _READ_AT_ONCE])
        for each in reasons.of(list(some.defer("payload", "answer").order_by("seq"))):
            if reason.casefold() in each.reason.casefold():
                yield each


def why_it_rests(full_name: str) -> str:
    """Nothing, if the flow's queue runs."""
    slug, _, name = full_name.partition("/")
    flow = Flow.objects.filter(tenant__slug=slug, name=name).select_related("tenant").first()
    if flow is None or flow.live_id is None:
        return "its flow is unpublished"
    if not flow.tenant.enabled:
        return "its tenant is disabled"
    if flow.paused:
        return "its flow is paused"
    try:
        runnable(flow)
    except BrokenVersion as error:
        return f"its flow cannot run: {error}"
    return ""


class _Reasons:
    """What the messages of a tenant, a flow or an order key share is read once."""

    def __init__(self) -> None:
        self._now = Session().now
        self._heads: dict[bytes, tuple[str, str]] = {}
        self._rest, self._outages = cache(why_it_rests), cache(_outages)
        self._shown = cache(lambda tenant, far_end: masker_of(tenant).text(far_end))

    def of(self, messages: Sequence[Message]) -> list[Waiting]:
        heads = self._heads
        blocked = {bytes(each.order_key or b"") for each in messages if each.state == State.BLOCKED}
        heads |= _heads(blocked.difference(heads))
        ledgers = load_ledgers([each for each in messages if each.state == State.WAITING and each.epoch])
        return [
            self._explain(each, heads.get(bytes(each.order_key or b"")), ledgers.get(each.id, {})) for each in messages
        ]

    def _explain(self, message: Message, head: tuple[str, str] | None, ledger: dict[str, Entry]) -> Waiting:
        due, rest = message.due or 0.0, self._rest(message.lane)
        if message.state == State.RUNNING and due > self._now:
            return Waiting(message, f"attempt {message.attempts} is running")
        if message.state == State.BLOCKED:
            ahead = f"{head[0]}, which has the same order key and is {head[1]}" if head else "another of its order key"
            return Waiting(message, _joined(rest, f"it is behind {ahead}"), behind=head[0] if head else None, rest=rest)
        hold, far_end = self._hold(message), ""
        if hold is not None:
            far_end = f"{self._shown(message.tenant, hold.far_end)} {_TROUBLES[hold.state]}"
        elif due >= UNTIL_WOKEN:
            far_end = f"{self._shown(message.tenant, message.awaits or '')} is back, and its backlog is being woken"
        checks = [each.place for each in ledger.values() if (each.kind, each.idempotency) == ("intent", CHECKED)]
        check = f"its on_unknown check will look up the write of `{checks[0]}`" if checks else ""
        last = ""
        if message.state == State.RUNNING:
            last = "the process that ran it has stopped"
        elif message.attempts and message.reason:
            last = f"attempt {message.attempts} failed: {message.reason}"
        cause = _joined(rest, far_end, check)
        if not cause:
            cause = "it is due, and waits for a worker" if due <= self._now else "it backs off"
        return Waiting(message, _joined(cause, last), None if rest or far_end else due, None, hold, rest)

    def _hold(self, message: Message) -> Hold | None:
        for name, outage in self._outages(message.tenant).items():
            awaited = message.awaits == name and outage.holds(message.flow, self._now)
            if awaited or message.flow in outage.resting(self._now):
                return Hold(name, outage.state(self._now), awaited and message.flow in outage.flows)
        return None


def _outages(tenant: str) -> dict[str, Outage]:
    rows = FarEnd.objects.filter(tenant=tenant, outage__isnull=False)
    return {row.name: outage for row in rows if (outage := outage_of(row))}


def _heads(order_keys: set[bytes]) -> dict[bytes, tuple[str, str]]:
    """The id and state of the oldest message of each key, which holds the others back."""
    firsts = Message.objects.filter(order_key__in=order_keys).values("order_key").annotate(first=Min("seq"))
    heads = Message.objects.filter(seq__in=firsts.values("first")).values_list("order_key", "id", "state")
    return {bytes(key or b""): (message, state) for key, message, state in heads}


def _joined(*parts: str) -> str:
    return "; ".join(filter(None, parts))
