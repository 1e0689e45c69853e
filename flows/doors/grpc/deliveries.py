"""Runs deliveries apart from their calls, whose tasks the library cancels when a caller leaves or a deadline passes."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable

from flows.delivery.answers import Answer, problem

log = logging.getLogger(__name__)
# The library hands over one call in each turn of the loop. Started one by one, deliveries would get a commit each.
_BUSY_FROM = 4
_GROUP = 32
_GATHER_SECONDS = 0.002


class Deliveries:
    """`running` has the task behind each awaited answer, or None while it waits for others to start with."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.running: dict[asyncio.Future[Answer], asyncio.Task | None] = {}
        self._loop = loop
        self._gathered: list[tuple[Awaitable[Answer], asyncio.Future[Answer]]] = []

    def start(self, delivery: Awaitable[Answer]) -> asyncio.Future[Answer]:
        """Cancelling the answer does nothing to the delivery."""
        answer = self._loop.create_future()
        if len(self.running) < _BUSY_FROM and not self._gathered:
            self.running[answer] = self._loop.create_task(self._run(delivery, answer))
            return answer
        if not self._gathered:
            self._loop.call_later(_GATHER_SECONDS, self._start_gathered, 1)
        self._gathered.append((delivery, answer))
        self.running[answer] = None
        return answer

    def _start_gathered(self, before: int) -> None:
        if before + 1 < len(self._gathered) < _GROUP:
            self._loop.call_later(_GATHER_SECONDS, self._start_gathered, len(self._gathered))
            return
        for delivery, answer in self._gathered:
            self.running[answer] = self._loop.create_task(self._run(delivery, answer))
        self._gathered.clear()

    async def _run(self, delivery: Awaitable[Answer], answer: asyncio.Future[Answer]) -> None:
        try:
            result = await delivery
        except Exception as error:
            result = unexpected(error)
        finally:
            del self.running[answer]
        if not answer.done():
            answer.set_result(result)


def unexpected(error: Exception) -> Answer:
    """An exception's text may quote a message, so neither the log nor the caller gets it."""
    log.error("A gRPC call met a %s:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return problem("failed", 500, "internal", f"An unexpected {type(error).__name__} in Farend.")
