"""Keeps a connection's credentials from coming back with a reply. A refusal is masked; a success is never altered."""

import asyncio

from connectors.calls import Call, CallFailed, Echoed
from connectors.connection import ConnectionView
from connectors.wire import Reply

_HEAVY_BYTES = 256 * 1024


async def screened(
    call: Call, connection: ConnectionView, reply: Reply, failed: CallFailed | None
) -> CallFailed | None:
    """The call's failure, with no credential in it. A success that repeats one becomes a failure."""
    if failed is None and call.action is not None and call.action.binding.returns_data:
        return None
    if len(reply.body) > _HEAVY_BYTES:
        return await asyncio.to_thread(_screened, call, connection, reply, failed)
    return _screened(call, connection, reply, failed)


def _screened(call: Call, connection: ConnectionView, reply: Reply, failed: CallFailed | None) -> CallFailed | None:
    credentials = connection.credentials
    if failed is None:
        return Echoed(call, credentials.without_echo(reply)) if credentials.are_in(reply) else None
    failed.reply, failed.args = credentials.without_echo(reply), (credentials.harmless(str(failed)),)
    return failed
