import asyncio
from types import SimpleNamespace

import pytest

from connectors.bindings.base import Event, Polled
from flows.delivery.store.transaction import StoreError
from flows.doors.triggers import intake


def test_a_poll_too_large_for_one_commit_repeats_nothing_after_a_crash(monkeypatch):
    queue = {}

    async def enqueue(node, flow, incoming, place):
        queue.setdefault(incoming.identity or object(), incoming.body)
        return SimpleNamespace(headers=[])

    async def take(payloads, turn, crashes=False):
        async def note_success(watermark):
            if crashes:
                raise StoreError

        flow = SimpleNamespace(full_name="a/b", program=SimpleNamespace(dedup_key=None))
        node = SimpleNamespace(loop=asyncio.get_running_loop(), snapshot=SimpleNamespace(flows={}), unavailable=bool)
        lease = SimpleNamespace(turn=turn, note_success=note_success)
        await intake.Intake(node, flow, "poll").take_poll(Polled([Event(each) for each in payloads], 1), lease)

    monkeypatch.setattr(intake, "enqueue", enqueue)
    monkeypatch.setattr(intake, "MOST_IN_ONE_COMMIT", 2)
    with pytest.raises(StoreError):
        asyncio.run(take([1, 1, 2], "first", crashes=True))
    asyncio.run(take([3, 1, 1, 2], "first"))
    asyncio.run(take([1, 1, 2], "second"))
    assert b"".join(queue.values()) == b"1123112"
