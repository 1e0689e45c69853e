"""The clients and pools that bindings keep between calls, apart for each tenant and connection."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from time import monotonic
from typing import Any

log = logging.getLogger(__name__)
IDLE_SECONDS = 60.0
CLOSE_SECONDS = 5.0


class Held:
    def __init__(self, key: Hashable, made_for: object) -> None:
        self.key = key
        self.made_for = made_for
        self.stack = AsyncExitStack()
        self.opening = asyncio.Lock()
        self.resource: list[Any] = []
        self.users = 0
        self.last_used = monotonic()

    async def open(self, make: Callable[..., AbstractAsyncContextManager[Any]], *arguments: object) -> Any:
        if not self.resource:
            async with self.opening:
                if not self.resource:
                    self.resource.append(await self.stack.enter_async_context(make(*arguments)))
        return self.resource[0]

    def release(self) -> None:
        self.users -= 1
        self.last_used = monotonic()


class Resources:
    def __init__(self) -> None:
        self._current: dict[Hashable, Held] = {}
        self._all: set[Held] = set()

    def hold(self, key: Hashable, made_for: object) -> Held:
        """It is not closed before `release`. One that was made for something else is replaced."""
        held = self._current.get(key)
        if held is None or held.made_for != made_for:
            held = self._current[key] = Held(key, made_for)
            self._all.add(held)
        held.users += 1
        return held

    def discard(self, held: Held) -> None:
        """Its present users keep it, and the next gets a new one."""
        if self._current.get(held.key) is held:
            del self._current[held.key]

    async def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        """Close what nobody uses, if it has been replaced or has waited this long."""
        since = monotonic() - seconds
        self._current = {key: held for key, held in self._current.items() if held.users or held.last_used > since}
        unused = {held for held in self._all if not held.users}.difference(self._current.values())
        self._all -= unused
        await asyncio.gather(*map(_close, unused))


async def _close(held: Held) -> None:
    try:
        async with asyncio.timeout(CLOSE_SECONDS):
            await held.stack.aclose()
    except Exception as error:
        # Its text could hold a credential.
        log.warning("Closing a connector's connection failed with %s.", type(error).__name__)
