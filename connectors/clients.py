"""For bindings that stay connected to their far end, as to a broker."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import Generic, NoReturn, Protocol, TypeVar

from connectors.alerts import tls_failure
from connectors.context import Context
from connectors.wire import NeverSent

__all__ = ["Acknowledgements", "preparing", "shared_client", "tls_failure"]

CONNECT_SECONDS = 20.0
_LAST_WORDS_SECONDS = 1.0


class _Client(Protocol):
    @property
    def alive(self) -> bool: ...


Shared = TypeVar("Shared", bound=_Client)
Tag = TypeVar("Tag")


class _Disconnected(NeverSent):
    """It makes the pool let go of a client."""


@asynccontextmanager
async def preparing(context: Context, longest: float = CONNECT_SECONDS) -> AsyncIterator[None]:
    """What fails in here has sent nothing. It ends before the deadline, past which nobody could tell that."""
    try:
        async with asyncio.timeout(min(longest, context.seconds_left * 0.8)):
            yield
    except TimeoutError as error:
        raise NeverSent("the far end was not ready in time (timeout)", timed_out=True) from error
    except ssl.SSLError as error:
        raise tls_failure(error) from error
    except OSError as error:
        raise NeverSent("the connection to the far end was lost", str(error)) from error


@asynccontextmanager
async def shared_client(
    context: Context, make: Callable[[Context], AbstractAsyncContextManager[Shared]]
) -> AsyncIterator[Shared]:
    """`context.pooled`, but a client that is no longer `alive` is replaced without failing the call."""

    async def take() -> Shared:
        async with AsyncExitStack() as attempt:
            client = await attempt.enter_async_context(context.pooled(make))
            if not client.alive:
                raise _Disconnected("the far end closed the connection")
            stack.push_async_exit(attempt.pop_all())
        return client

    async with AsyncExitStack() as stack:
        async with preparing(context):
            try:
                client = await take()
            except _Disconnected:
                client = await take()
        yield client


class Acknowledgements(Generic[Tag]):
    """Acknowledges a broker's messages in their order, each only once it and all before it are on disk."""

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[tuple[Awaitable[None] | None, Tag] | Exception] = asyncio.Queue()

    def __len__(self) -> int:
        return self._waiting.qsize()

    def add(self, stored: Awaitable[None] | None, tag: Tag) -> None:
        """`stored` is None for a message that is passed over."""
        self._waiting.put_nowait((stored, tag))

    def end(self, error: Exception) -> None:
        self._waiting.put_nowait(error)

    async def run(self, acknowledge: Callable[[list[Tag]], Awaitable[None]]) -> NoReturn:
        """Raises what `end` was given, or why a message could not be stored."""
        while True:
            batch = [await self._waiting.get(), *(self._waiting.get_nowait() for _ in range(len(self)))]
            tags = []
            try:
                for each in batch:
                    if isinstance(each, Exception):
                        raise each
                    stored, tag = each
                    if stored is not None:
                        await stored
                    tags.append(tag)
            except Exception:
                # Those before it are on disk, and would come again with it.
                if tags:
                    with suppress(Exception):
                        async with asyncio.timeout(_LAST_WORDS_SECONDS):
                            await acknowledge(tags)
                raise
            await acknowledge(tags)
