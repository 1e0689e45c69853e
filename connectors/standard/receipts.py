"""Acknowledges a broker's messages in their order, each only once it and all before it are on disk."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, NoReturn, TypeVar

Tag = TypeVar("Tag")


class Receipts(Generic[Tag]):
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
            for each in batch:
                if isinstance(each, Exception):
                    raise each
                stored, tag = each
                if stored is not None:
                    await stored
                tags.append(tag)
            await acknowledge(tags)
