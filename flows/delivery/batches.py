"""Queues many messages of one flow in one commit, in their order."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from flows.delivery.answers import Answer, accepted
from flows.delivery.bracket import answer_duplicate
from flows.delivery.claims import Duplicate, admit
from flows.delivery.incoming import Incoming
from flows.delivery.journal import Draft
from flows.delivery.keys import admission, keys_if_readable, new_token
from flows.delivery.node import Node
from flows.delivery.record import new_id
from flows.delivery.snapshot import ReadyFlow


async def enqueue_all(node: Node, flow: ReadyFlow, messages: Sequence[Incoming]) -> list[Answer]:
    """Each message has an `identity`, so offering it again does no harm. Raises StoreError."""
    drafts, admissions, answers = [], [], []
    for incoming in messages:
        message = new_id()
        draft = Draft(message, flow, incoming, (), time.time(), flow.mask_rules, message=message, attempt=0)
        keys = keys_if_readable(flow, incoming, new_token(flow, incoming, message, message))
        draft.dedup_key, draft.correlation_key = keys.dedup, keys.correlation
        new = admission(flow, message, incoming, keys._replace(dedup=keys.dedup or incoming.identity), queued=True)
        answers.append(accepted(flow.lane, message))
        new.row, new.identity = await draft.row(answers[-1]), incoming.identity
        drafts.append(draft)
        admissions.append(new)
    ordered = flow.program.queue_order_key is not None
    results = await node.store.write(partial(admit, admissions=admissions), ordered)
    node.announce(flow.lane)
    repeats = {}
    for index, found in enumerate(results):
        if isinstance(found, Duplicate) and found.verdict != "same":
            repeats[index] = answer_duplicate(node, drafts[index], found)
    for index, answer in zip(repeats, await asyncio.gather(*repeats.values()), strict=True):
        answers[index] = answer
    return answers
