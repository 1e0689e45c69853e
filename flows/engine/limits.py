"""How much one delivery may ask of the engine."""

from flows.engine.errors import FlowError

MAX_DEPTH = 16
MAX_BRANCHES = 1_000_000
# What `pages`, `foreach` or `split` gathers may be this many times the flow's size ceiling.
GATHER_FACTOR = 10

# What is remembered for the journal. Beyond these the work goes on, unrecorded.
TRACED_IN_LOOPS = 200
TRACED = 1000
TRACED_FAILURES = 200  # on top of either
LOGGED = 1000
SWALLOWED = 1000

# Seconds that a loop may keep the event loop to itself.
TURN = 0.005


class Allowance:
    """The bytes that one step may still gather."""

    __slots__ = ("ceiling", "taken")

    def __init__(self, max_size: int) -> None:
        self.ceiling = GATHER_FACTOR * max_size
        self.taken = 0

    def take(self, size: int) -> None:
        self.taken += size
        if self.taken > self.ceiling:
            raise FlowError(
                "limit", f"the gathered results pass {self.ceiling:,} bytes, which is {GATHER_FACTOR} times `max_size`"
            )
