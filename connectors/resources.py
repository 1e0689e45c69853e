"""The clients and pools that bindings keep between calls, apart for each tenant and connection."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

from connectors.wire import ActionFailed

if TYPE_CHECKING:
    from connectors.bindings.context import Context

log = logging.getLogger(__name__)
IDLE_SECONDS = 60.0
CLOSE_SECONDS = 5.0
Make = Callable[["Context"], AbstractAsyncContextManager[Any]]


class Held:
    def __init__(self, context: "Context", key: Hashable) -> None:
        self.key = key
        self.made_for = (context.connection.revision, context.tenant.egress)
        self.stack = AsyncExitStack()
        self.opening = asyncio.Lock()
        self.resource: list[Any] = []
        self.users = 0
        self.last_used = monotonic()

    async def open(self, context: "Context", make: Make) -> Any:
        if not self.resource:
            async with self.opening:
                if not self.resource:
                    self.resource.append(await self.stack.enter_async_context(make(context)))
        return self.resource[0]

    def let_go(self) -> None:
        self.users -= 1
        self.last_used = monotonic()


class Resources:
    def __init__(self) -> None:
        self._current: dict[Hashable, Held] = {}
        self._all: set[Held] = set()

    def hold(self, context: "Context", make: Make) -> Held:
        """It is not closed before `let_go`."""
        connection = context.connection
        key = (context.tenant.slug, connection.connector, connection.name, make)
        held = self._current.get(key)
        if held is None or held.made_for != (connection.revision, context.tenant.egress):
            held = self._current[key] = Held(context, key)
            self._all.add(held)
        held.users += 1
        return held

    @asynccontextmanager
    async def use(self, context: "Context", make: Make) -> AsyncIterator[Any]:
        held = self.hold(context, make)
        try:
            yield await held.open(context, make)
        except BaseException as error:
            if not isinstance(error, ActionFailed) and self._current.get(held.key) is held:
                del self._current[held.key]
            raise
        finally:
            held.let_go()

    async def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        """Close what nobody uses, if it has been replaced or has waited this long."""
        since = monotonic() - seconds
        self._current = {key: held for key, held in self._current.items() if held.users or held.last_used > since}
        unused = {held for held in self._all if not held.users}.difference(self._current.values())
        self._all -= unused
        await asyncio.gather(*map(_close, unused))


async def _close(held: Held) -> None:
    try:
        await asyncio.wait_for(held.stack.aclose(), CLOSE_SECONDS)
    except Exception as error:
        # Its text could hold a credential.
        log.warning("Closing a connector's connection failed with %s.", type(error).__name__)
