"""Where the sender of a queued message reads what became of it: /outcomes/TENANT/FLOW/MESSAGE."""

from msgspec import json

from flows.delivery.answers import Answer, refused
from flows.delivery.recording.record import decode_record
from flows.delivery.runtime.node import Node
from flows.delivery.store.transaction import StoreError
from flows.doors.http import turn_away
from flows.doors.request import Request
from flows.models import Delivery, Message
from flows.models.journal import Decision
from tenants.gate import STALE, Policy, Refusal, credential

PREFIX = "/outcomes/"
NO_SUCH_MESSAGE = Refusal(404, "not_found", "This flow has no such message.")
_UNFINISHED = ("waiting", "blocked", "running")


async def handle(node: Node, request: Request) -> Answer:
    tenant, _, rest = request.path[len(PREFIX) :].partition("/")
    name, _, message_id = rest.partition("/")
    snapshot = node.snapshot
    flow = snapshot.flows.get(f"{tenant}/{name}")
    # Where senders have no key, knowing the message's id is the proof of having sent it.
    policy = Policy(0, "public" if flow and flow.policy.auth in ("public", "signature") else "key")
    key = credential(request.authorization)
    refusal = STALE if node.is_out_of_touch() else node.gate.admit(snapshot.directory, key, tenant, name, policy, None)
    if refusal:
        return turn_away(node, tenant, name, "http", refusal)
    try:
        report = await node.store.read(outcome_of, tenant, name, message_id)
    except StoreError:
        return refused(STALE)
    if report is None:
        return turn_away(node, tenant, name, "http", NO_SUCH_MESSAGE, request)
    return Answer("", 200, [("Cache-Control", "no-store")], "application/json", json.encode(report))


def outcome_of(tenant: str, flow: str, message_id: str) -> dict[str, object] | None:
    message = Message.objects.filter(id=message_id).values("state", "reason", "outcome", "last_delivery").first()
    rows = Delivery.objects.filter(message=message_id).order_by("-id")
    if message is None:
        # The rows of duplicates name the message too.
        latest = next((row for row in rows.exclude(outcome="replayed")[:50] if _is_attempt(row)), None)
    else:
        latest = rows.filter(pk=message["last_delivery"] or message_id).first()
    if latest is None or (latest.tenant, latest.flow) != (tenant, flow):
        return None
    state = message["state"] if message else "done"
    if state in _UNFINISHED:
        outcome = "queued"
    elif message is not None:
        outcome = message["outcome"] or latest.outcome
    else:
        outcome = "failed" if latest.outcome == "queued" else latest.outcome
    return {
        "id": message_id,
        "state": "done" if state == "open" else state,
        "outcome": outcome,
        "status": latest.status,
        "delivery": latest.id,
        "reason": message["reason"] if message else _who_ended(message_id),
    }


def _who_ended(message_id: str) -> str | None:
    endings = (Decision.Verdict.DISCARDED, Decision.Verdict.CANCELLED)
    ending = Decision.objects.filter(message=message_id, verdict__in=endings).last()
    return f"{ending.verdict} by a person" if ending else None


def _is_attempt(row: Delivery) -> bool:
    return row.id == row.message or decode_record(bytes(row.detail)).attempt > 0
