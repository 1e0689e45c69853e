"""Sessions with a far end that serve one call at a time, as those of a database or a mail server do."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from time import monotonic
from typing import Any, Protocol

from connectors.dialing import CONNECT_SECONDS
from connectors.wire import ActionFailed, NeverSent, WireError


class Session(Protocol):
    @property
    def usable(self) -> bool:
        """False once the far end has hung up."""

    def close(self) -> None: ...


class Pool(AbstractAsyncContextManager):
    """A call waits for at most half of its time, since one that runs out of time cannot tell that it sent nothing."""

    def __init__(self) -> None:
        self._idle: list[Session] = []
        self._in_use = 0
        self._waiting: deque[asyncio.Future[bool]] = deque()

    async def take(self, connect: Callable[[], Awaitable[Session]], most: int, deadline: float) -> Any:
        if self._in_use < most:
            self._in_use += 1
        elif not await self._turn(_half_of_the_time(deadline)):
            raise NeverSent(f"all {most} sessions with the far end stayed busy")
        try:
            while self._idle:
                if (session := self._idle.pop()).usable:
                    return session
                session.close()
            async with asyncio.timeout(min(CONNECT_SECONDS, _half_of_the_time(deadline))):
                return await connect()
        except BaseException as error:
            self._pass_on()
            # A library may fail in any way when the far end hangs up on its greeting, but no request has left.
            if isinstance(error, Exception) and not isinstance(error, WireError | ActionFailed):
                raise NeverSent("no session with the far end could be opened", repr(error)) from error
            raise

    def give_back(self, session: Session, reusable: bool) -> None:
        self._pass_on()
        if reusable:
            self._idle.append(session)
        else:
            session.close()

    async def __aexit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _turn(self, seconds: float) -> bool:
        """False if it has not come in time. Most calls of a busy flow wait here, and a semaphore costs them more."""
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[bool] = loop.create_future()
        self._waiting.append(turn)
        timer = loop.call_later(seconds, _tell, turn, False)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.result():
                self._pass_on()
            raise
        finally:
            timer.cancel()

    def _pass_on(self) -> None:
        while self._waiting:
            if _tell(self._waiting.popleft(), True):
                return
        self._in_use -= 1


def _half_of_the_time(deadline: float) -> float:
    return max(0.0, deadline - monotonic()) / 2


def _tell(turn: asyncio.Future[bool], come: bool) -> bool:
    """False if nobody waits for it any more."""
    if turn.done():
        return False
    turn.set_result(come)
    return True
