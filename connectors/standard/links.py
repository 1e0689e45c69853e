"""Lasting connections that calls share, and the time before a request leaves."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Protocol, TypeVar

from connectors.context import Context
from connectors.wire import NeverSent

CONNECT_SECONDS = 20.0


class Link(Protocol):
    @property
    def alive(self) -> bool: ...


Shared = TypeVar("Shared", bound=Link)


class _Cut(NeverSent):
    """It makes the pool let go of a link."""


@asynccontextmanager
async def preparing(context: Context, longest: float = CONNECT_SECONDS) -> AsyncIterator[None]:
    """What fails in here has sent nothing. It ends before the deadline, past which nobody could tell that."""
    try:
        async with asyncio.timeout(min(longest, context.seconds_left * 0.8)):
            yield
    except TimeoutError as error:
        raise NeverSent("the far end was not ready in time (timeout)", timed_out=True) from error
    except ssl.SSLError as error:
        raise NeverSent("no TLS connection to the far end could be made", str(error)) from error
    except OSError as error:
        raise NeverSent("the connection to the far end was lost", str(error)) from error


@asynccontextmanager
async def linked(
    context: Context, make: Callable[[Context], AbstractAsyncContextManager[Shared]]
) -> AsyncIterator[Shared]:
    """`context.pooled`, but one that was cut while it waited is replaced without failing the call."""

    async def take() -> Shared:
        async with AsyncExitStack() as attempt:
            link = await attempt.enter_async_context(context.pooled(make))
            if not link.alive:
                raise _Cut("the far end closed the connection")
            stack.push_async_exit(attempt.pop_all())
        return link

    async with AsyncExitStack() as stack:
        async with preparing(context):
            try:
                link = await take()
            except _Cut:
                link = await take()
        yield link
