"""One call. The library repeats it only if no server has seen it."""

import asyncio
import re
from typing import Any

import grpc

from connectors.alerts import REFUSED_BY_PAGE
from connectors.context import Context
from connectors.grpc.channels import Channels, Dial
from connectors.http.connection import too_large
from connectors.http.request import Origin
from connectors.wire import ActionFailed, AnswerLost, AnswerUnusable, HeaderPairs, NeverSent, NotAllowed
from flows.message.proto.contract import Method

_FRAME_HEAD = 5
_METADATA = re.compile(r"[0-9a-z_.-]+\0[ -~]*")
# The library reports its own failures with the codes that a server uses. Only the text tells them apart.
_NOT_THE_SERVERS = re.compile(
    r"Stream removed|Socket closed|RST_STREAM|GOAWAY|(?:recv|send)msg|Connection reset|failed to connect"
    r"|http2 header with status|Cancelling all calls|Transport closed|(?:ping|keepalive watchdog) timeout"
    r"|Error in HTTP transport",
    re.IGNORECASE,
)
# How it reports an answer that is a web page.
_A_PAGE = re.compile("http2 header with status: 400|Data frame with END_STREAM").search


async def call(
    origin: Origin, method: Method, messages: list[bytes], headers: HeaderPairs, context: Context
) -> list[bytes]:
    """The answer's messages. Raises ActionFailed with the server's code, or a WireError."""
    metadata = [(name.lower(), value) for name, value in headers if name.lower() != "content-type"]
    for name, value in metadata:
        if not _METADATA.fullmatch(f"{name}\0{value}") or name.startswith("grpc-") or name.endswith("-bin"):
            raise NotAllowed(f"the metadata {name!r} is reserved, or holds more than printable ASCII")
    try:
        async with asyncio.timeout(context.seconds_left) as connecting:
            async with context.pooled(Dial(origin.host, origin.port, origin.secure, context.ceiling)) as channels:
                with channels.one() as channel:
                    # Once a call has begun, nothing says whether it left. So none begins without a connection.
                    await channels.require_connection(channel, context)
                    connecting.reschedule(None)
                    await context.about_to_send()
                    await channels.require_connection(channel, context)
                    return await _exchange(channels, channel, method, messages, metadata, context)
    except TimeoutError as error:
        raise NeverSent("the far end cannot be reached: connecting timed out", origin.host) from error


async def _exchange(
    channels: Channels, channel: Any, method: Method, messages: list[bytes], metadata: HeaderPairs, context: Context
) -> list[bytes]:
    if method.client_streaming:
        answers = channel.stream_stream(method.path)(iter(messages), timeout=context.seconds_left, metadata=metadata)
    else:
        answers = channel.unary_stream(method.path)(messages[0], timeout=context.seconds_left, metadata=metadata)
    received, size = [], 0
    try:
        async for message in answers:
            channels.has_answered = True
            received.append(message)
            if (size := size + _FRAME_HEAD + len(message)) > context.ceiling:
                raise too_large(200, context.ceiling)
    except grpc.aio.AioRpcError as error:
        if _A_PAGE(error.details() or "") and await channels.nginx_refuses_certificate(context):
            raise NeverSent(REFUSED_BY_PAGE) from error
        raise _failure(error, bool(received), context.ceiling) from error
    finally:
        answers.cancel()
    if len(received) != 1 and not method.server_streaming:
        raise AnswerUnusable(f"the far end answered with {len(received)} messages, where the proto has one", 200)
    return received


def _failure(error: Any, has_begun: bool, ceiling: int) -> Exception:
    code, details = error.code().name, error.details() or ""
    if code == "DEADLINE_EXCEEDED":
        return AnswerLost("the far end did not answer in time (timeout)", timed_out=True)
    if "CLIENT: Received message larger" in details:
        return too_large(200, ceiling)
    if _NOT_THE_SERVERS.search(details):
        return AnswerLost("the connection broke before the far end had answered", code)
    if has_begun:
        return AnswerLost(f"the far end began to answer, and then ended with {code}")
    return ActionFailed(code, details)
