"""A short transaction from the event loop, in a process that may have no writer."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from django.db import connection, transaction

Result = TypeVar("Result")


async def transact(work: Callable[..., Result], *arguments: Any) -> Result:
    def run() -> Result:
        try:
            with transaction.atomic():
                return work(*arguments)
        finally:
            connection.close()

    return await asyncio.to_thread(run)
