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


class _Held:
    def __init__(self, context: "Context") -> None:
        self.made_for = (context.connection.revision, context.tenant.egress)
        self.stack = AsyncExitStack()
        self.opening = asyncio.Lock()
        self.resource: list[Any] = []
        self.users = 0
        self.last_used = monotonic()


class Resources:
    def __init__(self) -> None:
        self._current: dict[Hashable, _Held] = {}
        self._all: set[_Held] = set()

    @asynccontextmanager
    async def use(
        self, context: "Context", make: Callable[["Context"], AbstractAsyncContextManager[Any]], lasting: bool = False
    ) -> AsyncIterator[Any]:
        """A `lasting` resource looks after its own failures, and is not replaced because of one."""
        connection = context.connection
        key = (context.tenant.slug, connection.connector, connection.name, make)
        held = self._current.get(key)
        if held is None or held.made_for != (connection.revision, context.tenant.egress):
            held = self._current[key] = _Held(context)
            self._all.add(held)
        held.users += 1
        try:
            if not held.resource:
                async with held.opening:
                    if not held.resource:
                        held.resource.append(await held.stack.enter_async_context(make(context)))
            yield held.resource[0]
        except BaseException as error:
            if not (lasting or isinstance(error, ActionFailed)) and self._current.get(key) is held:
                del self._current[key]
            raise
        finally:
            held.users -= 1
            held.last_used = monotonic()

    async def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        """Close what nobody uses, if it has been replaced or has waited this long."""
        since = monotonic() - seconds
        self._current = {key: held for key, held in self._current.items() if held.users or held.last_used > since}
        unused = {held for held in self._all if not held.users}.difference(self._current.values())
        self._all -= unused
        await asyncio.gather(*map(_close, unused))


async def _close(held: _Held) -> None:
    try:
        await asyncio.wait_for(held.stack.aclose(), CLOSE_SECONDS)
    except Exception as error:
        # Its text could hold a credential.
        log.warning("Closing a connector's connection failed with %s.", type(error).__name__)
