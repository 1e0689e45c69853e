"""Sessions with a far end that serve one call at a time, as those of a database or a mail server do."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Protocol

from connectors.dialing import CONNECT_SECONDS
from connectors.wire import ActionFailed, NeverSent, WireError

if TYPE_CHECKING:
    from connectors.bindings.context import Context


class Session(Protocol):
    @property
    def usable(self) -> bool:
        """False once the far end has hung up."""

    def close(self) -> None: ...


class Pool:
    """A call waits for at most half of its time, since one that runs out of time cannot tell that it sent nothing."""

    def __init__(self) -> None:
        self._idle: list[Session] = []
        self._room: asyncio.Semaphore | None = None

    async def take(self, connect: Callable[["Context"], Awaitable[Session]], most: int, context: "Context") -> Any:
        room = self._room = self._room or asyncio.Semaphore(most)
        try:
            async with asyncio.timeout(context.seconds_left / 2):
                await room.acquire()
        except TimeoutError:
            raise NeverSent(f"all {most} sessions with the far end stayed busy") from None
        try:
            while self._idle:
                if (session := self._idle.pop()).usable:
                    return session
                session.close()
            async with asyncio.timeout(min(CONNECT_SECONDS, context.seconds_left / 2)):
                return await connect(context)
        except BaseException as error:
            room.release()
            # A library may fail in any way when the far end hangs up on its greeting, but no request has left.
            if isinstance(error, Exception) and not isinstance(error, WireError | ActionFailed):
                raise NeverSent("no session with the far end could be opened", repr(error)) from error
            raise

    def give_back(self, session: Session, sound: bool) -> None:
        assert self._room
        self._room.release()
        if sound:
            self._idle.append(session)
        else:
            session.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


@asynccontextmanager
async def open_pool(_: "Context") -> AsyncIterator[Pool]:
    pool = Pool()
    try:
        yield pool
    finally:
        pool.close()
