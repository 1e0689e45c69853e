"""With `auth: wsse` an envelope may hold the tenant's key, by whichever door it comes."""

import asyncio

from flows.delivery.incoming import Incoming
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.engine.errors import FlowError


async def without_token(flow: ReadyFlow, incoming: Incoming) -> FlowError | None:
    """Takes a UsernameToken out of the message. If that cannot be done, gives the reason to reject it."""
    if flow.program.auth.scheme != "wsse":
        return None
    from flows.doors.soap import wsse  # few flows need it

    return await asyncio.to_thread(wsse.take_token_out, incoming)
