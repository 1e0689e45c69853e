"""What an alert flow is told of an incident. It has every field of a dead letter's alert, for flows that read those."""

from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.urls import NoReverseMatch, reverse

from flows.delivery.ids import key_digest
from flows.models import Delivery, Incident, Message
from flows.models.message import State
from flows.monitoring.backlog import backlogs

Kind, Told = Incident.Kind, Incident.Told
MOST_NAMED = 100
# A `dedup_key` on `flow` must find something there. No flow can have this name.
NO_FLOW = "(none)"
_PAST = {
    Kind.FAR_END: "{} was down or failing",
    Kind.QUEUE: "the queue of {} was behind",
    Kind.TRIGGER: "the trigger of {} was failing",
    Kind.FLOW: "{} was failing",
    Kind.DISK: "the disk of {} was nearly full",
}


def message(incident: Incident, state: str, letters: list[Message], alert_flow: str) -> dict[str, Any]:
    """`letters` are the dead letters that it has caused, and of which nobody has been told yet."""
    is_open, flows = state == Told.OPEN, sorted(incident.flows, key=lambda name: name == alert_flow)
    queues = backlogs() if incident.kind in (Kind.FAR_END, Kind.QUEUE) else {}
    waiting = sum(queues[name].queued for flow in flows if (name := f"{incident.tenant}/{flow}") in queues)
    return {
        "id": key_digest("alert", f"{incident.id} {state}").hex()[:32],
        "tenant": incident.tenant,
        "flow": flows[0] if flows else NO_FLOW,
        "outcome": "failed" if is_open else "delivered",
        "reason": _reason(incident, is_open, waiting, letters),
        "parked": any(letter.state == State.PARKED for letter in letters),
        "attempts": 0,
        "given_up": moment(incident.opened if is_open else incident.cleared),
        "delivery": _latest_delivery(incident.tenant, flows[0]) if flows else "",
        "url": settings.FAREND_PUBLIC_URL + (page_of(incident) or reverse("admin:index")),
        "kind": incident.kind,
        "state": str(state),
        "incident": incident.id,
        "subject": incident.subject,
        "since": moment(incident.since),
        "flows": flows,
        "waiting": waiting,
        "dead_letters": [letter.id for letter in letters[:MOST_NAMED]],
        "dead_letter_count": len(letters),
    }


def moment(seconds: float | None) -> str:
    return datetime.fromtimestamp(seconds or 0, UTC).isoformat(timespec="seconds")


def page_of(incident: Incident) -> str | None:
    """Where in the admin a person learns more."""
    if incident.kind == Kind.FAR_END:
        try:
            return reverse("admin:flows_farend_changelist")
        except NoReverseMatch:
            return None
    if incident.kind == Kind.TRIGGER:
        return reverse("admin:connectors_triggerstate_changelist")
    if incident.kind == Kind.DISK:
        return None
    return reverse("admin:flows_delivery_changelist", query={"tenant": incident.tenant, "flow": incident.subject})


def _reason(incident: Incident, is_open: bool, waiting: int, letters: list[Message]) -> str:
    sentences = [incident.reason.rstrip(".")]
    if not is_open:
        past = _PAST[Kind(incident.kind)].format(incident.subject)
        sentences = [f"Recovered: {past} from {moment(incident.since)} to {moment(incident.cleared)}"]
    if waiting:
        sentences.append(f"Messages in the queue: {waiting:,}")
    if letters:
        parked = sum(letter.state == State.PARKED for letter in letters)
        sentences.append(f"New dead letters: {len(letters):,}" + f", {parked:,} of them parked" * bool(parked))
    return ". ".join(sentences) + "."


def _latest_delivery(tenant: str, flow: str) -> str:
    """Never null, which a template would refuse."""
    return Delivery.objects.filter(tenant=tenant, flow=flow).order_by("-id").values_list("id", flat=True).first() or ""
