"""One timer for many deadlines. Nearly all are met, and a timer for each would cost more than the work it guards."""

import asyncio
from time import monotonic
from typing import Protocol

TICK = 0.02


class Watched(Protocol):
    deadline: float

    def expire(self) -> None: ...


class Watchdog:
    def __init__(self) -> None:
        self._watched: set[Watched] = set()
        self._ticking = False
        self.release = self._watched.discard

    def watch(self, item: Watched) -> None:
        self._watched.add(item)
        if not self._ticking:
            self._ticking = True
            asyncio.get_running_loop().call_later(TICK, self._tick)

    def watched(self) -> list[Watched]:
        return list(self._watched)

    def _tick(self) -> None:
        now = monotonic()
        for item in [item for item in self._watched if item.deadline <= now]:
            self._watched.discard(item)
            item.expire()
        self._ticking = bool(self._watched)
        if self._ticking:
            asyncio.get_running_loop().call_later(TICK, self._tick)
