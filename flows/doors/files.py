"""The file door. A watcher in this process offers its messages directly, and a remote one at /files/TENANT/FLOW."""

from typing import Annotated

import msgspec
from django.conf import settings

from connectors.files.local import open_folder
from connectors.files.offers import OFFER_BYTES, OFFER_ITEMS, Item, Receipt, Watch, not_now
from connectors.files.watcher import Watchers
from flows.delivery.answers import Answer
from flows.delivery.incoming import Incoming
from flows.delivery.intake import enqueue_all
from flows.delivery.runtime.node import REFRESH_SECONDS, Node, repeat
from flows.delivery.runtime.snapshot import Snapshot
from flows.delivery.store.transaction import StoreError
from flows.doors.admission import without_token
from flows.doors.http import WRONG_METHOD, turn_away
from flows.doors.request import Request
from tenants.gate import CANNOT_DELIVER, DELIVER, UNAUTHORIZED, Policy, Refusal, credential

PREFIX = "/files/"
NOT_AN_OFFER = Refusal(400, "unreadable", "This address takes only what `farend run_files --server` sends.")
_Offered = Annotated[list[Item], msgspec.Meta(max_length=OFFER_ITEMS)]


def watches_in(snapshot: Snapshot) -> list[Watch]:
    return [
        Watch(flow.tenant.slug, flow.name, flow.program.files, flow.program.read_options, flow.policy.max_size)
        for flow in snapshot.flows.values()
        if flow.program.files and flow.tenant.enabled
    ]


async def serve(node: Node) -> None:
    node.roles.add("files")

    async def offer(watch: Watch, items: list[Item]) -> Receipt:
        return await take_in(node, watch.tenant, watch.flow, items)

    watchers = Watchers(lambda tenant: open_folder(settings.FAREND_FILES / tenant), offer, node.lease)
    known, watches = node.snapshot, watches_in(node.snapshot)

    async def follow() -> None:
        nonlocal known, watches
        if node.snapshot is not known:
            known, watches = node.snapshot, watches_in(node.snapshot)
        watchers.follow(() if node.unavailable() else watches)

    await repeat(follow, REFRESH_SECONDS, node.stopping)
    await watchers.stop()


async def take_in(node: Node, tenant: str, name: str, items: list[Item]) -> Receipt:
    """Queue the items in their order, as far as the gate lets them pass."""
    snapshot = node.snapshot
    flow = snapshot.flows.get(f"{tenant}/{name}")
    if node.unavailable() or flow is None or flow.program.files is None:
        return not_now(items)
    # Being able to put a file in the folder is the credential.
    policy = Policy(flow.policy.max_size, "public", flow.policy.rate_limit)
    receipt = Receipt()
    passed: dict[int, Incoming] = {}
    for index, item in enumerate(items):
        refusal = node.gate.admit(snapshot.directory, None, tenant, name, policy, len(item.body))
        if refusal is None:
            incoming = _incoming(item)
            if item.row is None and (error := await without_token(flow, incoming)):
                receipt.refused[index] = error.message
            else:
                passed[index] = incoming
            continue
        node.count_refusal(tenant, name, "files", refusal)
        if refusal.status != 413:
            receipt.again, receipt.wait = list(range(index, len(items))), refusal.retry_after or 1
            break
        receipt.refused[index] = refusal.detail
    places = [items[index].place for index in passed]
    try:
        answers = await enqueue_all(node, flow, list(passed.values()), places) if passed else []
    except StoreError:
        return not_now(items)
    for index, answer in zip(passed, answers, strict=True):
        if answer.status == 409 and answer.outcome == "failed":
            problem = msgspec.json.decode(answer.body)
            if problem["kind"] == "busy":
                receipt.again.append(index)
            else:
                receipt.refused[index] = problem["detail"]
    receipt.again.sort()
    return receipt


def _incoming(item: Item) -> Incoming:
    if item.row is None:
        return Incoming(
            "files", item.content_type, item.body, path=item.file, facts={"file": item.file}, identity=f"file {item.id}"
        )
    return Incoming(
        "files",
        item.content_type,
        item.body,
        path=f"{item.file}, row {item.row}",
        facts={"file": item.file, "row": item.row},
        internal=True,
        identity=f"file {item.id} {item.row}",
    )


async def handle(node: Node, request: Request) -> Answer:
    """A remote watcher always needs a key, whatever the flow asks of callers at its HTTP door."""
    tenant, _, name = request.path[len(PREFIX) :].partition("/")
    key = credential(request.authorization)
    answer = node.unavailable() or (await _receive(node, key, tenant, name, request) if tenant else _list(node, key))
    if isinstance(answer, Refusal):
        return turn_away(node, tenant, name, "files", answer)
    return Answer("", 200, [("Cache-Control", "no-store")], "application/json", msgspec.json.encode(answer))


def _list(node: Node, key: str | None) -> list[Watch] | Refusal:
    holder = node.gate.identify(node.snapshot.directory, key)
    if holder is None:
        return UNAUTHORIZED
    if DELIVER not in holder.can:
        return CANNOT_DELIVER
    return [watch for watch in watches_in(node.snapshot) if holder.covers(watch.tenant, watch.flow)]


async def _receive(node: Node, key: str | None, tenant: str, name: str, request: Request) -> Receipt | Refusal:
    flow = node.snapshot.flows.get(f"{tenant}/{name}")
    ceiling = flow.policy.max_size + 2 * OFFER_BYTES if flow else 0
    policy = Policy(ceiling) if flow and flow.program.files else None
    if refusal := node.gate.admit(node.snapshot.directory, key, tenant, name, policy, request.size):
        return refusal
    if request.method != "POST":
        return WRONG_METHOD
    body = await request.read(node.gate, ceiling)
    if isinstance(body, Refusal):
        return body
    try:
        return await take_in(node, tenant, name, msgspec.msgpack.decode(body, type=_Offered))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return NOT_AN_OFFER
