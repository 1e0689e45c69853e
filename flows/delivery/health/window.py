"""How many of a flow's queued messages may call one far end at a time. It starts narrow, and widens with success."""

import asyncio
from collections import deque

# So many unsafe writes are in doubt when a backlog meets a dead far end.
NARROW = 4
# Other calls cost only their number. They wait just long enough to see whether the first ones are turned away.
NARROW_FOR_SAFE_CALLS, SAFE_CALLS_WAIT = 16, 0.2


class Window:
    """It counts messages. The branches of one message are limited by their own `concurrency`."""

    def __init__(self) -> None:
        self.width = NARROW
        self.calls: dict[str, int] = {}
        self._peak = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def idle(self) -> bool:
        return not (self.calls or self._waiting or self._peak)

    def has_room(self, message: str, unsafe: bool) -> bool:
        return len(self.calls) < self.width + (0 if unsafe else NARROW_FOR_SAFE_CALLS - NARROW) or message in self.calls

    def enter(self, message: str) -> None:
        calls = self.calls
        calls[message] = calls.get(message, 0) + 1
        if len(calls) > self._peak:
            self._peak = len(calls)

    def leave(self, message: str, succeeded: bool, failed: bool) -> None:
        calls = self.calls
        if failed:
            self.width = max(1, min(self.width, len(calls)) // 2)
        elif succeeded and (self.width <= 2 * len(calls) or self.width < NARROW):
            self.width += 1
        if (left := calls.pop(message) - 1) > 0:
            calls[message] = left
        if self._waiting:
            self.wake(max(self.width - len(calls), 0))

    async def wait(self, seconds: float) -> None:
        """Until there may be room."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        timer = asyncio.get_running_loop().call_later(seconds, _tell, turn)
        try:
            await turn
        finally:
            timer.cancel()

    def wake(self, count: float = float("inf")) -> None:
        while count > 0 and self._waiting:
            count -= _tell(self._waiting.popleft())

    def narrow(self) -> None:
        """Once a second. A width that has not been used says nothing about the far end as it is now."""
        self.width, self._peak = min(self.width, max(NARROW, 2 * self._peak)), len(self.calls)
        if not self.calls:
            self.wake()


def _tell(turn: asyncio.Future[None]) -> bool:
    if turn.done():
        return False
    turn.set_result(None)
    return True
