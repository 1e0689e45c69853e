import asyncio
from time import monotonic
from types import SimpleNamespace

import pytest

from connectors.pool import Pool
from connectors.wire import NeverSent


async def connect():
    return SimpleNamespace(usable=True)


def take(pool, seconds=60):
    return asyncio.ensure_future(pool.take(connect, 1, monotonic() + seconds))


def test_calls_that_give_up_waiting_leave_the_session_to_the_next():
    async def scenario():
        pool = Pool()
        session = await take(pool)
        late, cancelled, cancelled_in_its_turn, first, second = take(pool, 0), *(take(pool) for _ in range(4))
        with pytest.raises(NeverSent, match="stayed busy"):
            await late
        cancelled.cancel()
        pool.give_back(session, reusable=True)
        cancelled_in_its_turn.cancel()
        assert await first is session
        assert not second.done()
        pool.give_back(session, reusable=True)
        pool.give_back(await second, reusable=True)
        assert await take(pool, 0) is session

    asyncio.run(scenario())
