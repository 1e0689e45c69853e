import asyncio

import pytest

from connectors.clients import Acknowledgements


def test_messages_before_a_failure_are_acknowledged_and_none_after_it():
    acknowledged = []

    async def acknowledge(tags):
        acknowledged.extend(tags)

    async def run():
        acks, failed = Acknowledgements(), asyncio.get_running_loop().create_future()
        failed.set_exception(OSError("not stored"))
        for tag, stored in enumerate([asyncio.sleep(0), None, failed, None]):
            acks.add(stored, tag)
        await acks.run(acknowledge)

    with pytest.raises(OSError, match="not stored"):
        asyncio.run(run())
    assert acknowledged == [0, 1]
