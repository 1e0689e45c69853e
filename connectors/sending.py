"""The moment from which a write may have left. Until then, a crash or a timeout leaves no doubt."""

from collections.abc import Awaitable
from time import monotonic
from typing import Protocol

from connectors.wire import NeverSent


class Intent(Protocol):
    """The ledger's record that one write is about to go out."""

    async def record(self) -> None: ...

    async def withdraw(self) -> None: ...


class Sending:
    """One try at a write. `stopped` is why its intent could not be recorded, which a binding has no need to know."""

    __slots__ = ("_deadline", "_intent", "begun", "stopped")

    def __init__(self, intent: Intent, deadline: float) -> None:
        self._intent = intent
        self._deadline = deadline
        self.begun = False
        self.stopped: Exception | None = None

    async def begin(self) -> bool:
        """Await this between connecting and the first byte. False if the write had begun before."""
        if self.begun:
            return False
        await self._note(self._intent.record())
        if monotonic() >= self._deadline:
            raise NeverSent("the call ran out of time before it was sent (timeout)", timed_out=True)
        self.begun = True
        return True

    async def take_back(self) -> None:
        """No byte has left after all, and connecting again may take long."""
        self.begun = False
        await self._note(self._intent.withdraw())

    async def _note(self, commit: Awaitable[None]) -> None:
        try:
            await commit
        except Exception as error:
            self.stopped = error
            raise NeverSent("the write could not be recorded") from error
