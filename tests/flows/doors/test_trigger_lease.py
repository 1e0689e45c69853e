import asyncio
from types import SimpleNamespace

import pytest

from flows.doors.triggers.runner import Runner


def test_a_trigger_that_is_stopped_as_its_lease_is_renewed_renews_it_no_more():
    async def scenario():
        renewals = []

        async def renew():
            renewals.append(keeping.cancel())
            assert len(renewals) == 1

        runner = SimpleNamespace(node=SimpleNamespace(lease=0.1), _lease=SimpleNamespace(renew=renew))
        keeping = asyncio.create_task(Runner._keep_lease(runner))
        with pytest.raises(asyncio.CancelledError):
            await keeping

    asyncio.run(scenario())
