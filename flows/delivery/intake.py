"""What every door does with a message that has passed the gate."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from connectors.file_place import FilePlace
from flows.delivery.answers import Answer, accepted, not_recorded, problem, stored_answer
from flows.delivery.arrival import Arrival
from flows.delivery.attempt.attempt import Attempt
from flows.delivery.attempt.execution import CheckAnswer
from flows.delivery.ids import dedup_digest
from flows.delivery.incoming import Incoming
from flows.delivery.ledger.entries import load_history
from flows.delivery.queue.admission import Admission, Duplicate, admission, admit, for_queue
from flows.delivery.queue.claims import Claim, release
from flows.delivery.queue.settlement import Settlement, settle
from flows.delivery.queue.taken_files import admit_unless_taken
from flows.delivery.recording.row import Lineage, journal_row
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store.session import Session
from flows.delivery.store.sql import SMALL_PAYLOAD
from flows.delivery.store.transaction import StoreDown, StoreError
from flows.engine.errors import FlowError
from flows.language.token import Token


async def deliver(
    node: Node,
    flow: ReadyFlow,
    incoming: Incoming,
    credentials: Sequence[str] = (),
    rejection: FlowError | None = None,
    check_answer: CheckAnswer | None = None,
) -> Answer:
    """Run or queue a caller's message. The task must not be cancelled when the caller goes away.

    With a `rejection`, the door could not read the message: only the fault sequence runs.
    """
    arrival = Arrival(flow, incoming, credentials)
    token = arrival.token()
    if rejection is None:
        try:
            arrival.read_keys(token)
        except FlowError as error:
            rejection = error
    if rejection is not None:
        return await Attempt(node, arrival, token).deliver(rejection)
    dedup = arrival.keys.dedup
    if flow.canary is not None:
        arrival.flow = flow = flow.version_for(dedup_digest(flow.full_name, dedup) if dedup else None, arrival.id)
        token = arrival.token()
    try:
        if flow.program.mode == "queue":
            return await _queue(node, arrival, admission(arrival, queued=True))
        if dedup is None:
            return await Attempt(node, arrival, token).deliver(check_answer=check_answer)
        return await _deliver_once(node, arrival, token, check_answer)
    except asyncio.CancelledError:
        if not node.stopping.is_set():
            raise
        return problem("unknown", 504, "unavailable", "The server stopped before this delivery had finished.")


async def enqueue(node: Node, flow: ReadyFlow, incoming: Incoming, place: FilePlace | None = None) -> Answer:
    """Queue a message that has no caller to refuse it to, whatever the flow's mode."""
    arrival = Arrival(flow, incoming)
    new = for_queue(arrival)
    new.file_place = place
    arrival.keys = arrival.keys._replace(dedup=arrival.keys.dedup or incoming.identity)  # for the journal to show
    return await _queue(node, arrival, new)


async def enqueue_all(
    node: Node, flow: ReadyFlow, messages: Sequence[Incoming], places: Sequence[FilePlace | None]
) -> list[Answer]:
    """The same for many, in one commit and in their order. Raises StoreError."""
    arrivals = [Arrival(flow, incoming) for incoming in messages]
    admissions = list(map(for_queue, arrivals))
    answers = [await _receipt(arrival, new) for arrival, new in zip(arrivals, admissions, strict=True)]
    for new, place in zip(admissions, places, strict=True):
        new.file_place = place
    work = partial(admit_unless_taken if all(places) else admit, admissions=admissions)
    results = await node.store.write(work, flow.program.queue_order_key is not None)
    node.announce(flow.full_name)
    repeats = {}
    for index, found in enumerate(results):
        if isinstance(found, Duplicate) and found.verdict != "same":
            repeats[index] = _answer_duplicate(node, arrivals[index], found)
    for index, answer in zip(repeats, await asyncio.gather(*repeats.values()), strict=True):
        answers[index] = answer
    return answers


async def _receipt(arrival: Arrival, new: Admission) -> Answer:
    """The 202, whose journal row is written with the message."""
    answer = accepted(arrival.flow.full_name, arrival.id)
    new.row = await journal_row(arrival, answer, Lineage(arrival.id, attempt=0))
    return answer


async def _queue(node: Node, arrival: Arrival, new: Admission) -> Answer:
    answer = await _receipt(arrival, new)
    found = await _admit(node, arrival, new)
    if isinstance(found, Answer):
        return found
    node.announce(arrival.flow.full_name)
    return answer


async def _deliver_once(node: Node, arrival: Arrival, token: Token, check_answer: CheckAnswer | None) -> Answer:
    new = admission(arrival, queued=False)
    if len(new.payload) <= SMALL_PAYLOAD:
        new.first_write = node.first_writes.expected(arrival.flow.version_id)
    claim = await _admit(node, arrival, new)
    if isinstance(claim, Answer):
        return claim
    node.leases[claim.message] = claim.epoch
    try:
        history = []
        if claim.message != arrival.id:
            try:
                history = await node.store.read(load_history, claim.message)
            except StoreError:
                node.store.owe(release, claim)
                return not_recorded(sent=False)
            token = arrival.token(claim.message, claim.attempt)
        return await Attempt(node, arrival, token, claim, history).deliver(check_answer=check_answer)
    finally:
        node.let_go(claim.message, claim.epoch)


async def _admit(node: Node, arrival: Arrival, new: Admission) -> Claim | Answer:
    """An Answer for a message that is not taken. One whose key is in use waits for its turn."""
    pause, admitting = 0.005, admit_unless_taken if new.file_place else admit
    try:
        while isinstance(found := await node.store.submit(admitting, new, new.order_key is not None), Duplicate):
            is_late = time.time() + pause > arrival.started + arrival.flow.program.time_limit(False)
            if found.verdict != "busy" or is_late or node.stopping.is_set():
                return await _answer_duplicate(node, arrival, found)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.2)
    except StoreError as error:
        if isinstance(error, StoreDown) and not new.queued:
            # The claim may be on disk all the same.
            node.store.owe(release, Claim(new.id, 1, 1, 0.0, first_write=new.first_write))
        return not_recorded(sent=False)
    return found


async def _answer_duplicate(node: Node, arrival: Arrival, duplicate: Duplicate) -> Answer:
    full_name, lineage = arrival.flow.full_name, Lineage(duplicate.message or None, attempt=0)
    if duplicate.verdict == "same":
        return accepted(full_name, duplicate.message)
    if duplicate.verdict == "revived":
        answer = accepted(full_name, duplicate.message)
        answer.delivery = arrival.id
        node.announce(full_name)
    elif duplicate.verdict in ("replay", "queued"):
        answer = stored_answer(duplicate.answer) if duplicate.answer else accepted(full_name, duplicate.message)
        answer.outcome, answer.headers = "replayed", [*answer.headers, ("Idempotent-Replayed", "true")]
        lineage.original = answer.delivery
    else:
        if duplicate.verdict == "parked":
            answer = problem("failed", 409, "parked", f"This message waits for a person to decide. {duplicate.reason}")
        else:
            answer = problem("failed", 409, "busy", "A message with this key is still being delivered.", 1)
        answer.delivery = arrival.id
    # The first row shows that answer, masked with all that it knew. This row knows less, so it leaves the answer out.
    shown = Answer(answer.outcome, answer.status, [], "", b"") if lineage.original else answer
    await node.store.submit(settle, Settlement(await journal_row(arrival, shown, lineage)))
    return answer


async def enqueue_with(
    node: Node, flow: ReadyFlow, messages: Sequence[Incoming], change: Callable[[Session], None]
) -> None:
    """Queue messages that have no dedup key, in one commit with a `change`. Raises StoreError, or what that raises."""
    admissions = []
    for arrival in (Arrival(flow, incoming) for incoming in messages):
        admissions.append(for_queue(arrival))
        await _receipt(arrival, admissions[-1])
        await asyncio.sleep(0)

    def both(session: Session) -> None:
        admit(session, admissions)
        change(session)

    await node.store.write(both, flow.program.queue_order_key is not None)
    node.announce(flow.full_name)
