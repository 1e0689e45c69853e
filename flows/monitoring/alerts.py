"""Tells the flow that a tenant has named of each new dead letter, once."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from django.conf import settings
from django.db.models import F, QuerySet
from django.urls import reverse

from flows.delivery.arrival import Arrival
from flows.delivery.incoming import Incoming, unsealed
from flows.delivery.queue.admission import Admission, admit, for_queue
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store.session import Session
from flows.message import json
from flows.message.body import JSON
from flows.models import Delivery, Message
from flows.models.message import OWNER, UNALERTED, State
from tenants.crypto import UnsealError
from tenants.models import Tenant

LOOK_SECONDS = 1.0
BATCH = 100
DOOR = "alert"


class Alerts:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._revision: int | None = None
        self._since: dict[str, float] = {}

    async def send_new(self) -> bool:
        """True if there may be more to do. While an alert flow cannot run, its dead letters wait for it."""
        store, snapshot = self.node.store, self.node.snapshot
        if snapshot.revision != self._revision:
            self._since, self._revision = await store.read(_alert_flows), snapshot.revision
        more = False
        for full_name, since in self._since.items():
            if full_name in snapshot.flows and (
                found := await store.read(_new_alerts, snapshot.flows[full_name], since)
            ):
                serial = any(alert and alert.order_key for _, alert in found)
                await store.write(partial(_queue, found=found), serial)
                self.node.announce(full_name)
                more |= len(found) == BATCH
        return more


def _alert_flows() -> dict[str, float]:
    tenants = Tenant.objects.filter(enabled=True).exclude(alert_flow="")
    return {f"{tenant.slug}/{tenant.alert_flow}": tenant.alerts_since for tenant in tenants}


def unalerted(tenant: str, since: float) -> QuerySet[Message]:
    letters = Message.objects.alias(owner=OWNER).filter(UNALERTED, owner=tenant, given_up__gte=since)
    return letters.order_by("given_up")


def _new_alerts(flow: ReadyFlow, since: float) -> list[tuple[Message, Admission | None]]:
    return [
        (letter, None if letter.flow == flow.name or _began_with_an_alert(letter) else _alert(flow, letter))
        for letter in unalerted(flow.tenant.slug, since).defer("payload", "answer")[:BATCH]
    ]


def _began_with_an_alert(letter: Message) -> bool:
    """What an alert forks, or hands a timeout to, must not raise the next alert when it fails."""
    door, parent = "", letter.last_delivery
    if parent is None:
        with suppress(UnsealError, Message.DoesNotExist):
            incoming = unsealed(letter.payload or b"")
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
        "given_up": datetime.fromtimestamp(letter.given_up or 0, UTC).isoformat(timespec="seconds"),
        "delivery": delivery,
        "url": delivery and settings.FAREND_PUBLIC_URL + reverse("admin:flows_delivery_change", args=[delivery]),
    }
    return for_queue(Arrival(flow, Incoming(DOOR, JSON, json.encode(body), parent=delivery, internal=True)))


def _queue(session: Session, found: list[tuple[Message, Admission | None]]) -> None:
    """The mark and the alert commit together. Of several workers, only the one that sets the mark sends."""
    alerts = []
    for letter, alert in found:
        unmarked = Message.objects.filter(UNALERTED, seq=letter.seq, given_up=letter.given_up)
        if unmarked.update(alerted=F("given_up")) and alert is not None:
            alerts.append(alert)
    admit(session, alerts)
