"""What a delivery did, with true values, until its row is made."""

from collections.abc import Sequence

from msgspec import Struct

from connectors.executor import Exchange
from flows.delivery.recording.record import RerunData
from flows.engine.errors import FlowError
from flows.message.body import Body
from flows.message.masking import Masker, MaskRules
from flows.message.values import Value


class Extras(Struct):
    """What only some deliveries have to tell."""

    error: FlowError | None = None
    fault_error: FlowError | None = None
    swallowed: Sequence[FlowError] = ()
    logs: Sequence[tuple[str, str]] = ()
    assigns: dict[str, Value] | None = None
    states: Sequence[tuple[str, Body, dict[str, Value]]] = ()
    calls_left_out: int = 0


class Trace(Struct):
    """`rules` and `credentials` say what the row must hide. `masker` is set if hiding it took one. `now` is now()."""

    rules: MaskRules
    credentials: Sequence[str]
    now: float = 0.0
    exchanges: Sequence[Exchange] = ()
    steps: list[tuple[str, float, str]] = []
    extras: Extras | None = None
    rerun_data: RerunData | None = None
    masker: Masker | None = None
