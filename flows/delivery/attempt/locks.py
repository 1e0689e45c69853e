"""The stored values that one delivery holds for an update. Those of one process take turns before they ask."""

import asyncio

from flows.delivery.queue import values
from flows.delivery.runtime.node import Node

# How long to wait out of order. Two deliveries that each hold what the other wants must not wait for ever.
_OUT_OF_ORDER_SECONDS = 0.25
_LONGEST_PAUSE = 0.05


class ValueLocks:
    """`held` has the packed value of each key, as it was when it was locked."""

    def __init__(self, node: Node, tenant: str, holder: str) -> None:
        self._node, self._tenant, self._holder = node, tenant, holder
        self._turns: dict[bytes, asyncio.Lock] = {}
        self._taking = asyncio.Lock()
        self._highest = b""
        self.held: dict[bytes, bytes] = {}

    async def take(self, key: bytes) -> bytes | None:
        """None if another delivery has it, and may be waiting for one of ours. Raises StoreError."""
        async with self._taking:
            if key not in self.held:
                try:
                    async with asyncio.timeout(_OUT_OF_ORDER_SECONDS if key < self._highest else None) as patience:
                        await self._take(key, patience)
                except TimeoutError:
                    return None
            return self.held[key]

    async def _take(self, key: bytes, patience: asyncio.Timeout) -> None:
        node, pause, limit = self._node, 0.002, patience.when()
        if key not in self._turns:
            turn = node.value_turns.setdefault(key, asyncio.Lock())
            await turn.acquire()
            self._turns[key], node.value_holders[key] = turn, self._holder
        while True:
            patience.reschedule(None)  # A slow commit is no sign of another holder.
            if (value := await node.store.submit(values.lock, (key, self._tenant, self._holder))) is not None:
                break
            patience.reschedule(limit)
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        self.held[key], self._highest = value, max(self._highest, key)

    def changes(self, puts: list[tuple[bytes, bytes, float | None]]) -> values.ValueChanges:
        """What the commit must do, which frees the rows."""
        return values.ValueChanges(self._tenant, self._holder, puts, frozenset(self._turns))

    def forget(self) -> None:
        """After that commit, whether it worked or not. A row that it did not free is free when its lease ends."""
        for key, turn in self._turns.items():
            del self._node.value_holders[key]
            turn.release()
        self._turns, self.held, self._highest = {}, {}, b""
