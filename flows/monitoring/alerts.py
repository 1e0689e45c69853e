"""Tells the flow that a tenant has named of each incident and each new dead letter, once."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import F, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.urls import reverse

from flows.delivery.arrival import Arrival
from flows.delivery.health.table import outage_of
from flows.delivery.incoming import Incoming, unsealed
from flows.delivery.queue.admission import Admission, admit, for_queue
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.message import json
from flows.message.body import JSON
from flows.models import Delivery, Incident, Message
from flows.models.message import OWNER, UNALERTED, State
from flows.monitoring import incident_alerts
from flows.monitoring.incidents import far_ends
from tenants.crypto import UnsealError
from tenants.models import Tenant

Told = Incident.Told
LOOK_SECONDS = 1.0
BATCH = 100
DOOR = "alert"
# The first dead letters of an outage come a moment before it is noticed.
NOTICE_SECONDS = 1.5
_RECENT = 5.0


class _News(NamedTuple):
    """An incident as it was read, and what its alert flow will then have been told."""

    incident: Incident
    told: str
    letters: list[Message]
    alert: Admission | None


class Alerts:
    """While an alert flow cannot run, its alerts wait for it."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._revision: int | None = None
        self._since: dict[str, float] = {}
        self._looked = 0.0

    async def send_dead_letters(self) -> bool:
        """True if there may be more to do."""
        store, flows, more = self.node.store, await self._flows(), False
        if not flows or not await store.read(self._may_have_news, flows):
            return False
        for flow, since in flows.values():
            if found := await store.read(_new_alerts, flow, since):
                serial = any(alert and alert.order_key for _, alert in found)
                await store.write(partial(_queue, found=found), serial)
                self.node.announce(flow.full_name)
                more |= len(found) == BATCH
                self._looked = 0.0
        return more

    def _may_have_news(self, flows: dict[str, tuple[ReadyFlow, float]]) -> bool:
        """While nothing dies, the letters that an outage keeps back are looked at only now and then."""
        session = Session()
        times = [
            latest
            for owner, (_, start) in flows.items()
            for (latest,) in session.query(sql.LATEST_UNALERTED, owner, start)
        ]
        if not times or (max(times) < self._looked - _RECENT and session.now < self._looked + _RECENT):
            return False
        self._looked = session.now
        return True

    async def send_incidents(self) -> None:
        store, flows = self.node.store, await self._flows()
        for news in await store.read(_all_news, flows) if flows else ():
            await store.write(partial(_queue_news, news=news), bool(news.alert and news.alert.order_key))
            self.node.announce(flows[news.incident.tenant][0].full_name)

    async def _flows(self) -> dict[str, tuple[ReadyFlow, float]]:
        """By tenant: its alert flow, and since when it has had one."""
        snapshot = self.node.snapshot
        if snapshot.revision != self._revision:
            self._since, self._revision = await self.node.store.read(_alert_flows), snapshot.revision
        return {
            flow.tenant.slug: (flow, since) for name, since in self._since.items() if (flow := snapshot.flows.get(name))
        }


def _alert_flows() -> dict[str, float]:
    tenants = Tenant.objects.filter(enabled=True).exclude(alert_flow="")
    return {f"{tenant.slug}/{tenant.alert_flow}": tenant.alerts_since for tenant in tenants}


def unalerted(tenant: str, since: float) -> QuerySet[Message]:
    letters = Message.objects.alias(owner=OWNER).filter(UNALERTED, owner=tenant, given_up__gte=since)
    return letters.order_by("given_up")


def _new_alerts(flow: ReadyFlow, since: float) -> list[tuple[Message, Admission | None]]:
    letters = unalerted(flow.tenant.slug, since).defer("payload", "answer")
    batch = letters[:BATCH]
    if any(letter.awaits for letter in batch):
        batch = _without_those_of_outages(letters, flow.tenant.slug)[:BATCH]
    return [(letter, None if _is_an_alert(flow, letter) else _alert(flow, letter)) for letter in batch]


def _without_those_of_outages(letters: QuerySet[Message], tenant: str) -> QuerySet[Message]:
    """Those are left to an incident. If the outage ends without one, each gets its own alert after all."""
    incidents = Incident.objects.filter(Q(ended=None) | Q(told=Told.OPEN), tenant=tenant, kind=far_ends.KIND)
    # One that is only watched may yet prove to have lasted long enough.
    rows = list(incidents.filter(Q(opened__isnull=False) | Q(cleared=None)))
    muted = {row.subject for row in rows if row.told == Told.MUTED}
    whole, uses = [], [f"{flow} {row.subject}" for row in rows if row.subject not in muted for flow in row.flows]
    for far_end in far_ends.in_trouble().filter(tenant=tenant):
        if far_end.name in muted or (outage := outage_of(far_end)) is None:
            continue
        if outage.partly:  # Some flows still get through, and a dead letter of theirs is an ordinary one.
            uses += [f"{flow} {far_end.name}" for flow in far_ends.shut_flows(outage)]
        else:
            whole.append(far_end.name)
    left = Q(awaits__in=whole) | Q(use__in=uses) | Q(given_up__gt=Session().now - NOTICE_SECONDS)
    return letters.alias(use=Concat("flow", Value(" "), "awaits", output_field=TextField())).filter(
        Q(awaits=None) | ~left
    )


def _is_an_alert(flow: ReadyFlow, message: Message) -> bool:
    """An alert, and what it forks or hands a timeout to, must not raise the next alert when it fails."""
    if message.flow == flow.name:
        return True
    door, parent = "", message.last_delivery
    if parent is None:
        with suppress(UnsealError, Message.DoesNotExist):
            incoming = unsealed(message.payload or b"")
            door, parent = incoming.door, incoming.parent
    while parent and door != DOOR:
        door, parent = Delivery.objects.filter(pk=parent).values_list("door", "parent").first() or ("", None)
    return door == DOOR


def _alert(flow: ReadyFlow, letter: Message) -> Admission:
    delivery = letter.last_delivery
    body = {
        "id": letter.id,
        "tenant": letter.tenant,
        "flow": letter.flow,
        "outcome": letter.outcome,
        "reason": letter.reason,
        "parked": letter.state == State.PARKED,
        "attempts": letter.attempts,
        "given_up": incident_alerts.moment(letter.given_up),
        "delivery": delivery,
        "url": delivery and settings.FAREND_PUBLIC_URL + reverse("admin:flows_delivery_change", args=[delivery]),
    }
    return _admission(flow, body, delivery)


def _admission(flow: ReadyFlow, body: dict[str, Any], parent: str | None = None) -> Admission:
    return for_queue(Arrival(flow, Incoming(DOOR, JSON, json.encode(body), parent=parent, internal=True)))


def _queue(session: Session, found: list[tuple[Message, Admission | None]]) -> None:
    """The mark and the alert commit together. Of several workers, only the one that sets the mark sends."""
    admit(session, [alert for letter, alert in found if _mark(letter) and alert is not None])


def _mark(letter: Message) -> bool:
    unmarked = Message.objects.filter(UNALERTED, seq=letter.seq, given_up=letter.given_up)
    return bool(unmarked.update(alerted=F("given_up")))


def _all_news(flows: dict[str, tuple[ReadyFlow, float]]) -> list[_News]:
    """An incident that is still open is news to a flow that was named after it began."""
    # One that is muted may yet spread to other flows.
    untold = Q(told=Told.NOTHING) | Q(told=Told.OPEN, ended__isnull=False) | Q(told=Told.MUTED, cleared=None)
    incidents = Incident.objects.filter(untold, tenant__in=flows, opened__isnull=False)
    found = (_news(incident, *flows[incident.tenant]) for incident in incidents.order_by("opened"))
    return [news for news in found if news.told != news.incident.told]


def _news(incident: Incident, flow: ReadyFlow, since: float) -> _News:
    if incident.ended and incident.ended < since:
        return _News(incident, Told.RECOVERED, [], None)
    if incident.told != Told.OPEN and incident.flows and all(_runs_alerts(flow, name) for name in incident.flows):
        return _News(incident, Told.MUTED, [], None)
    told, letters = Told.RECOVERED if incident.told == Told.OPEN else Told.OPEN, []
    if incident.kind == far_ends.KIND:
        letters = list(unalerted(incident.tenant, since).filter(awaits=incident.subject).defer("payload", "answer"))
    body = incident_alerts.message(incident, told, letters, flow.name)
    return _News(incident, told, letters, _admission(flow, body))


def _runs_alerts(flow: ReadyFlow, name: str) -> bool:
    """Whether the flow of this name is held up with nothing but alerts, to judge by its first and last message."""
    messages, tenant = Message.objects.defer("payload", "answer"), flow.tenant.slug
    queued = messages.filter(lane=f"{tenant}/{name}", due__isnull=False).order_by("due", "seq")
    dead = messages.filter(tenant=tenant, flow=name, given_up__isnull=False).order_by("-given_up")
    sample = [*queued[:1], *queued.reverse()[:1]] or list(dead[:1])
    return name == flow.name or (bool(sample) and all(_is_an_alert(flow, each) for each in sample))


def _queue_news(session: Session, news: _News) -> None:
    if Incident.objects.filter(pk=news.incident.pk, told=news.incident.told).update(told=news.told) and news.alert:
        for letter in news.letters:
            _mark(letter)
        admit(session, [news.alert])
