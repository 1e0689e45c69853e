"""A message with its flow, as one delivery gets it, and the keys that are read from it."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

from flows.delivery.ids import new_id, seed_of, time_of
from flows.delivery.incoming import Incoming
from flows.delivery.runtime.snapshot import ReadyFlow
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


class Arrival(Struct):
    """`id` is the delivery's. `credentials` are the caller's, which no record may show."""

    flow: ReadyFlow
    incoming: Incoming
    credentials: Sequence[str] = ()
    id: str = field(default_factory=new_id)
    started: float = field(default_factory=time.time)
    keys: Keys = Keys()

    def token(self, message_id: str = "", attempt: int = 1, seed: str = "") -> Token:
        """A message has the id of the delivery that brought it, which is this one unless `message_id` says so."""
        flow, message_id = self.flow, message_id or self.id
        delivery = {
            "id": self.id,
            "attempt": attempt,
            "door": self.incoming.door,
            "tenant": flow.tenant.slug,
            "flow": flow.name,
            "version": flow.version,
        }
        # now() is read from the message's id, so that every attempt gets the same.
        return self.incoming.token(flow.program, flow.ctx, delivery, seed or seed_of(message_id), time_of(message_id))

    def read_keys(self, token: Token) -> None:
        """Raises FlowError. Keys describe what a sender brings, so a subflow, a timeout and a schedule have none."""
        flow, program = self.flow, self.flow.program
        if not (program.dedup_key or program.queue_order_key or program.correlation_key):
            return
        if not self.incoming.subflow and self.incoming.door not in ("schedule", "timeout"):
            self.keys = Keys(
                program.dedup_key and _text(flow, "dedup_key", program.dedup_key, token),
                program.queue_order_key and _text(flow, "queue_order_key", program.queue_order_key, token),
                program.correlation_key and _text(flow, "correlation_key", program.correlation_key, token),
            )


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
