"""Sessions with a far end that serve one call at a time, as those of a database or a mail server do."""

import asyncio
from collections import deque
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
        self._lent = 0
        self._waiting: deque[asyncio.Future[bool]] = deque()

    async def take(self, connect: Callable[["Context"], Awaitable[Session]], most: int, context: "Context") -> Any:
        if self._lent < most:
            self._lent += 1
        elif not await self._turn(context.seconds_left / 2):
            raise NeverSent(f"all {most} sessions with the far end stayed busy")
        try:
            while self._idle:
                if (session := self._idle.pop()).usable:
                    return session
                session.close()
            async with asyncio.timeout(min(CONNECT_SECONDS, context.seconds_left / 2)):
                return await connect(context)
        except BaseException as error:
            self._pass_on()
            # A library may fail in any way when the far end hangs up on its greeting, but no request has left.
            if isinstance(error, Exception) and not isinstance(error, WireError | ActionFailed):
                raise NeverSent("no session with the far end could be opened", repr(error)) from error
            raise

    def give_back(self, session: Session, sound: bool) -> None:
        self._pass_on()
        if sound:
            self._idle.append(session)
        else:
            session.close()

    def close(self) -> None:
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
        self._lent -= 1


def _tell(turn: asyncio.Future[bool], come: bool) -> bool:
    """False if nobody waits for it any more."""
    if turn.done():
        return False
    turn.set_result(come)
    return True


class Loan:
    """What `Context.session` gives. A pool looks after its own failures, and is not replaced because of one."""

    def __init__(self, context: "Context", connect: Callable[["Context"], Awaitable[Session]], most: int) -> None:
        self._context = context
        self._connect = connect
        self._most = most

    async def __aenter__(self) -> Any:
        context = self._context
        self._held = context.transport.resources.hold(context, _open_pool)
        try:
            self._pool: Pool = await self._held.open(context, _open_pool)
            self._session = await self._pool.take(self._connect, self._most, context)
        except BaseException:
            self._held.let_go()
            raise
        return self._session

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._held.let_go()
        self._pool.give_back(self._session, error is None or isinstance(error, ActionFailed))


@asynccontextmanager
async def _open_pool(_: "Context") -> AsyncIterator[Pool]:
    pool = Pool()
    try:
        yield pool
    finally:
        pool.close()
