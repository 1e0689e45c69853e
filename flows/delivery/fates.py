"""What becomes of a message once an attempt at it has ended."""

import random

from flows.delivery.answers import Answer
from flows.delivery.claims import Claim
from flows.delivery.settlement import Fate
from flows.engine.errors import FlowError
from flows.language.program import Program

MAX_BACKOFF = 3600.0


def will_retry(program: Program, queued: bool, attempt: int, error: FlowError) -> bool:
    return queued and error.retryable and attempt < program.queue.max_attempts


def after_success(program: Program, claim: Claim, answer: Answer) -> Fate:
    if not claim.deduplicated:
        return Fate(None)
    # A duplicate of a queued message gets the same 202, which needs no storing.
    return Fate("done", program.dedup_window, answer.outcome, None, None if claim.mode == "queue" else answer.sealed())


def after_failure(program: Program, claim: Claim, error: FlowError, reason: str, parked: bool, acked: bool) -> Fate:
    if parked:
        return Fate("parked", 0.0, error.outcome, reason)
    if will_retry(program, claim.mode != "sync", claim.attempt, error):
        return Fate("waiting", backoff(program.queue.backoff, claim.attempt, error.retry_after), error.outcome, reason)
    if claim.mode != "sync" and not acked:
        return Fate("dead", 0.0, error.outcome, reason)
    # The ledger stays for as long as a duplicate may come.
    return Fate("open", program.dedup_window, error.outcome, reason) if claim.deduplicated else Fate(None)


def backoff(first: float, attempt: int, retry_after: float | None) -> float:
    doubled: float = min(first * 2 ** min(attempt - 1, 40), MAX_BACKOFF)
    return max(min(doubled * random.uniform(0.8, 1.2), MAX_BACKOFF), retry_after or 0.0)
