"""Reads a message's dedup, order and correlation keys, and readies it for the queue."""

from typing import NamedTuple

from flows.delivery.claims import Admission
from flows.delivery.correlations import correlation_digest
from flows.delivery.incoming import Incoming, dedup_digest, key_digest, seed_of
from flows.delivery.snapshot import ReadyFlow
from flows.engine.errors import FlowError
from flows.language.expressions.errors import ExpressionError
from flows.language.expressions.values import as_text, settle
from flows.language.steps import Evaluator
from flows.language.token import Token
from flows.message.errors import MessageError


class Keys(NamedTuple):
    dedup: str | None = None
    order: str | None = None
    correlation: str | None = None


NO_KEYS = Keys()


def new_token(
    flow: ReadyFlow, incoming: Incoming, delivery_id: str, message_id: str, attempt: int = 1, seed: str = ""
) -> Token:
    delivery = {
        "id": delivery_id,
        "attempt": attempt,
        "door": incoming.door,
        "tenant": flow.tenant.slug,
        "flow": flow.name,
        "version": flow.version,
    }
    # now() is read from the message's id, so that every attempt gets the same.
    now = int(message_id[:14], 16) / 1e6
    return incoming.token(flow.program, flow.ctx, delivery, seed or seed_of(message_id), now)


def read_keys(flow: ReadyFlow, incoming: Incoming, token: Token) -> Keys:
    """Raises FlowError. Keys describe what a sender brings, so a subflow, a timeout and a schedule's tick have none."""
    program = flow.program
    if not (program.dedup_key or program.queue_order_key or program.correlation_key):
        return NO_KEYS
    if incoming.subflow or incoming.door in ("schedule", "timeout"):
        return NO_KEYS
    return Keys(
        program.dedup_key and _text(flow, "dedup_key", program.dedup_key, token),
        program.queue_order_key and _text(flow, "queue_order_key", program.queue_order_key, token),
        program.correlation_key and _text(flow, "correlation_key", program.correlation_key, token),
    )


def admission(flow: ReadyFlow, message_id: str, incoming: Incoming, keys: Keys, queued: bool) -> Admission:
    return Admission(
        message_id,
        flow.tenant.slug,
        flow.name,
        flow.lane,
        queued,
        incoming.sealed(),
        # A subflow belongs to one version. Anything else on the queue runs on the one that is live when it starts.
        flow.version_id if incoming.subflow or not queued else None,
        dedup_digest(flow.lane, keys.dedup) if keys.dedup else None,
        key_digest(f"order {flow.lane}", keys.order) if keys.order and queued else None,
        correlation_digest(flow.tenant.slug, keys.correlation) if keys.correlation and queued else None,
    )


def keys_if_readable(flow: ReadyFlow, incoming: Incoming, token: Token) -> Keys:
    """For a message with nobody to refuse it to: without its keys it is queued all the same, to be a dead letter."""
    try:
        return read_keys(flow, incoming, token)
    except FlowError:
        incoming.unkeyed = True
        return NO_KEYS


def _text(flow: ReadyFlow, name: str, evaluate: Evaluator, token: Token) -> str:
    try:
        value = evaluate(token)
        if type(value) is not str:
            value = settle(value)
            value = "" if value is None else as_text(value)
    except MessageError as error:
        raise FlowError("unreadable", str(error), status=400, outcome="rejected") from error
    except ExpressionError as error:
        raise FlowError("key", f"the message has no {name}: {error}", status=400, outcome="rejected") from error
    if not value.strip():
        template = flow.program.key_templates.get(name)  # A trigger's own key has none.
        source = f"; it is read from `{template}`" if template else ""
        raise FlowError("key", f"the message's {name} is null or empty{source}", status=400, outcome="rejected")
    return value
