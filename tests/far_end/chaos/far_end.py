"""A far end that misbehaves, and remembers which writes took effect all the same."""

import itertools
import json
from typing import NamedTuple

from tests.far_end.chaos.traffic import CHECKED, IDEMPOTENCY, REFUSED
from tests.far_end.receiver import Answer

# How often each answer comes, and whether a write takes effect before it. Only a 429, and a 503 with
# Retry-After, prove to the sender that it did not.
BEHAVIOUR = [
    (952, True, {}),
    (20, True, {"delay": 0.1}),
    (10, False, {"status": 503, "headers": {"Retry-After": "0"}}),
    (10, False, {"status": 429}),
    (1, False, {"status": 429, "headers": {"Retry-After": "1"}}),
    (2, True, {"reset": True}),
    (1, False, {"reset": True}),
    (1, True, {"status": 500}),
    (1, True, {"status": 503}),
    (1, False, {"status": 503}),
    (1, True, {"status": 303}),
]
_WEIGHTS = list(itertools.accumulate(weight for weight, _, _ in BEHAVIOUR))


class Arrival(NamedTuple):
    """A write. One that was `declined` got an answer which says that it had no effect."""

    number: int
    step: str
    key: str | None
    body: bytes
    applied: bool = True
    declined: bool = False
    status: int | None = None


class FarEnd:
    """Pass it to `Receiver.answer`."""

    def __init__(self, doomed, rng):
        self.arrivals = []
        self.applied = {}  # The reply to each write that took effect.
        self.holding = False
        self.is_down = False
        self._doomed = doomed
        self._rng = rng
        self._counter = itertools.count()

    def __call__(self, request):
        [(_, applied, options)] = self._rng.choices(BEHAVIOUR, cum_weights=_WEIGHTS)
        if self.is_down:
            applied, options = False, {"status": 502}
        step, key = request.path[1:], request.header("idempotency-key")
        if options.get("status") == 303 and IDEMPOTENCY.get(step) != "none":
            options = {}
        if step == "search":
            return Answer(body=self.applied.get((int(request.target.partition("?")[2]), CHECKED)), **options)
        if request.method == "GET":
            return Answer(body={"price": next(self._counter)}, **options)
        number = json.loads(request.body)["number"]
        if key and (number, step) in self.applied and self._rng.random() < 0.5:
            applied, options = False, {"status": 409}  # As if it were still at work on the first.
        if step == REFUSED and number in self._doomed:
            applied, options = False, {"status": 400}
        declined = options.get("status") in (400, 429) or "headers" in options
        self.arrivals.append(Arrival(number, step, key, request.body, applied, declined, options.get("status")))
        reply = {"receipt": next(self._counter)}
        if applied:
            self.applied[number, step] = reply
            if step == "charge" and not self.holding:  # The first is never answered: the run kills its sender.
                self.holding, options = True, {"hold": True}
        return Answer(body=reply, **options)
