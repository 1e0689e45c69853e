"""A far end that misbehaves, and remembers which writes took effect all the same."""

import itertools
import json
from typing import NamedTuple

from tests.far_end.chaos.traffic import REFUSED
from tests.far_end.receiver import Answer

# How often each answer comes, and whether a write takes effect before it. A reset or a 500 hides that from the sender.
BEHAVIOUR = [
    (955, True, {}),
    (20, True, {"delay": 0.1}),
    (10, False, {"status": 503}),
    (10, False, {"status": 429}),
    (1, False, {"status": 429, "headers": {"Retry-After": "1"}}),
    (2, True, {"reset": True}),
    (1, False, {"reset": True}),
    (1, True, {"status": 500}),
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


class FarEnd:
    """Pass it to `Receiver.answer`."""

    def __init__(self, doomed, rng):
        self.arrivals = []
        self.applied = {}  # The reply to each write that took effect.
        self.holding = False
        self._doomed = doomed
        self._rng = rng
        self._counter = itertools.count()

    def __call__(self, request):
        [(_, applied, options)] = self._rng.choices(BEHAVIOUR, cum_weights=_WEIGHTS)
        if request.method == "GET":
            return Answer(body={"price": next(self._counter)}, **options)
        number, step = json.loads(request.body)["number"], request.path[1:]
        if step == REFUSED and number in self._doomed:
            applied, options = False, {"status": 400}
        declined = not applied and "status" in options
        self.arrivals.append(Arrival(number, step, request.header("idempotency-key"), request.body, applied, declined))
        reply = {"receipt": next(self._counter)}
        if applied:
            self.applied[number, step] = reply
            if step == "charge" and not self.holding:  # The first is never answered: the run kills its sender.
                self.holding, options = True, {"hold": True}
        return Answer(body=reply, **options)
