"""What every door does with a message that has passed the gate."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from flows.delivery.answers import Answer, accepted, not_recorded, problem, stored_answer
from flows.delivery.attempt import Attempt
from flows.delivery.claims import Claim, Duplicate, admit
from flows.delivery.incoming import Incoming, dedup_digest
from flows.delivery.journal import Draft
from flows.delivery.keys import Keys, admission, keys_if_readable, new_token, read_keys
from flows.delivery.ledger import load_entries
from flows.delivery.node import Node
from flows.delivery.record import new_id
from flows.delivery.settlement import Settlement, release, settle
from flows.delivery.snapshot import ReadyFlow
from flows.delivery.store import StoreDown, StoreError
from flows.engine.errors import FlowError
from flows.language.token import Token


async def deliver(
    node: Node,
    flow: ReadyFlow,
    incoming: Incoming,
    credentials: Sequence[str] = (),
    rejection: FlowError | None = None,
    write: Callable[[Answer], Awaitable[None]] | None = None,
) -> Answer:
    """Run or queue a caller's message. The task must not be cancelled when the caller goes away.

    With a `rejection`, the door could not read the message: only the fault sequence runs.
    `write` is shown a success before it is committed, and fails the delivery by raising MessageError.
    """
    draft = Draft(new_id(), flow, incoming, credentials, time.time(), flow.mask_rules)
    draft.write = write
    token = new_token(flow, incoming, draft.id, draft.id)
    if rejection is not None:
        return await Attempt(node, draft, token).deliver(rejection)
    try:
        keys = read_keys(flow, incoming, token)
    except FlowError as error:
        return await Attempt(node, draft, token).deliver(error)
    if flow.canary is not None:
        draft.flow = flow = flow.version_for(dedup_digest(flow.lane, keys.dedup) if keys.dedup else None, draft.id)
        draft.rules, token = flow.mask_rules, new_token(flow, incoming, draft.id, draft.id)
    draft.dedup_key, draft.correlation_key = keys.dedup, keys.correlation
    queued = flow.program.mode == "queue"
    try:
        if keys.dedup is None and not queued:
            return await Attempt(node, draft, token).deliver()
        return await _admitted(node, draft, token, keys, queued)
    except asyncio.CancelledError:
        if not node.stopping.is_set():
            raise
        return problem("unknown", 504, "unavailable", "The server stopped before this delivery had finished.")


async def enqueue(node: Node, flow: ReadyFlow, incoming: Incoming, identity: str | None = None) -> Answer:
    """Queue a message that has no caller to refuse it to, whatever the flow's mode.

    `identity` tells it from all others, so that it is taken once if the flow gives it no dedup key.
    """
    draft = Draft(new_id(), flow, incoming, (), time.time(), flow.mask_rules)
    token = new_token(flow, incoming, draft.id, draft.id)
    keys = keys_if_readable(flow, incoming, token)
    keys = keys._replace(dedup=keys.dedup or identity)
    draft.dedup_key, draft.correlation_key = keys.dedup, keys.correlation
    return await _admitted(node, draft, token, keys, queued=True)


async def _admitted(node: Node, draft: Draft, token: Token, keys: Keys, queued: bool) -> Answer:
    flow = draft.flow
    new = admission(flow, draft.id, draft.incoming, keys, queued)
    if queued:
        new.identity = draft.incoming.identity
        if draft.incoming.door == "poll" and not new.identity:
            new.remember = flow.program.dedup_window
        draft.message, draft.attempt = draft.id, 0
        answer = accepted(flow.lane, draft.id)
        new.row = await draft.row(answer)
    else:
        new.first_write = flow.first_write
    pause = 0.005
    try:
        while isinstance(found := await node.store.submit(admit, new, new.order_key is not None), Duplicate):
            if found.verdict != "busy" or time.time() + pause > draft.started + flow.program.time_limit(False):
                return await answer_duplicate(node, draft, found)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.2)
    except StoreError as error:
        if isinstance(error, StoreDown) and not queued:
            # The claim may be on disk all the same.
            node.store.owe(release, Claim(new.id, 1, 1, 0.0, first_write=new.first_write))
        return not_recorded(sent=False)
    if queued:
        node.announce(flow.lane)
        return answer
    return await _claimed(node, draft, token, found)


async def _claimed(node: Node, draft: Draft, token: Token, claim: Claim) -> Answer:
    node.leases[claim.message] = claim.epoch
    try:
        if claim.message == draft.id:
            return await Attempt(node, draft, token, claim).deliver()
        try:
            earlier = await node.store.read(load_entries, claim.message)
        except StoreError:
            node.store.owe(release, claim)
            return not_recorded(sent=False)
        token = new_token(draft.flow, draft.incoming, draft.id, claim.message, claim.attempt)
        return await Attempt(node, draft, token, claim, earlier).deliver()
    finally:
        node.let_go(claim.message, claim.epoch)


async def answer_duplicate(node: Node, draft: Draft, duplicate: Duplicate) -> Answer:
    lane = draft.flow.lane
    draft.message, draft.attempt = duplicate.message or None, 0
    if duplicate.verdict == "same":
        return accepted(lane, duplicate.message)
    if duplicate.verdict == "revived":
        answer = accepted(lane, duplicate.message)
        answer.delivery = draft.id
        node.announce(lane)
    elif duplicate.verdict in ("replay", "queued"):
        answer = stored_answer(duplicate.answer) if duplicate.answer else accepted(lane, duplicate.message)
        answer.outcome, answer.headers = "replayed", [*answer.headers, ("Idempotent-Replayed", "true")]
        draft.original = answer.delivery
    else:
        if duplicate.verdict == "parked":
            answer = problem("failed", 409, "parked", f"This message waits for a person to decide. {duplicate.reason}")
        else:
            answer = problem("failed", 409, "busy", "A message with this key is still being delivered.", 1)
        answer.delivery = draft.id
    # The first row shows that answer, masked with all that it knew. This row knows less, so it leaves the answer out.
    shown = Answer(answer.outcome, answer.status, [], "", b"") if draft.original else answer
    await node.store.submit(settle, Settlement(await draft.row(shown)))
    return answer
