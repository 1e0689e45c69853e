"""One call. It dials only checked addresses, goes through no proxy, and is never repeated by the library."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import grpc

from connectors.context import Context
from connectors.dialing import CONNECT_SECONDS
from connectors.http.connection import too_large
from connectors.http.request import Origin
from connectors.wire import ActionFailed, AnswerLost, AnswerUnusable, HeaderPairs, NeverSent, NotAllowed
from flows.message.proto.contract import Method

_FRAME_HEAD = 5
_METADATA = re.compile(r"[0-9a-z_.-]+\0[ -~]*")
# The library reports its own failures with the codes that a server uses. Only the text tells them apart.
_NOT_THE_SERVERS = re.compile(
    r"Stream removed|Socket closed|RST_STREAM|GOAWAY|(?:recv|send)msg|Connection reset|failed to connect"
    r"|http2 header with status|Cancelling all calls|Transport closed|(?:ping|keepalive watchdog) timeout",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class _Dial:
    """Equal ones share a channel."""

    host: str
    port: int
    secure: bool
    ceiling: int

    @asynccontextmanager
    async def __call__(self, context: Context) -> AsyncIterator[Any]:
        addresses = await context.addresses(self.host, self.port)
        options = {
            "grpc.default_authority": f"{_bracketed(self.host)}:{self.port}",
            "grpc.enable_http_proxy": 0,
            "grpc.enable_retries": 0,
            "grpc.max_receive_message_length": min(self.ceiling, 2**31 - 1),
            "grpc.primary_user_agent": "Farend",
            "grpc.use_local_subchannel_pool": 1,
        }
        for address in addresses:
            target = f"{'ipv6' if ':' in address else 'ipv4'}:{_bracketed(address)}:{self.port}"
            async with self._channel(target, options, context) as channel:
                if address == addresses[-1] or await _connected(channel):
                    yield channel
                    return

    def _channel(self, target: str, options: dict[str, Any], context: Context) -> Any:
        if not self.secure:
            return grpc.aio.insecure_channel(target, list(options.items()))
        authority, key, certificate = (
            context.connection.secrets.get(name, "").encode() or None
            for name in ("ca_cert", "client_key", "client_cert")
        )
        credentials = grpc.ssl_channel_credentials(authority or _system_authorities(), key, certificate)
        return grpc.aio.secure_channel(
            target, credentials, [*options.items(), ("grpc.ssl_target_name_override", self.host)]
        )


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
            async with context.pooled(_Dial(origin.host, origin.port, origin.secure, context.ceiling)) as channel:
                # Once a call has begun, nothing says whether it left. So none begins without a connection.
                if not await _connected(channel):
                    cause = "the connection or the TLS handshake" if origin.secure else "the connection"
                    raise NeverSent(f"the far end cannot be reached: {cause} failed", origin.host)
                connecting.reschedule(None)
                await context.about_to_send()
                return await _exchange(channel, method, messages, metadata, context)
    except TimeoutError as error:
        raise NeverSent("the far end cannot be reached: connecting timed out", origin.host) from error


async def _connected(channel: Any) -> bool:
    states = grpc.ChannelConnectivity
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            while (state := channel.get_state(try_to_connect=True)) in (states.IDLE, states.CONNECTING):
                await channel.wait_for_state_change(state)
    except TimeoutError:
        return False
    return state is states.READY


async def _exchange(
    channel: Any, method: Method, messages: list[bytes], metadata: HeaderPairs, context: Context
) -> list[bytes]:
    if method.client_streaming:
        answers = channel.stream_stream(method.path)(iter(messages), timeout=context.seconds_left, metadata=metadata)
    else:
        answers = channel.unary_stream(method.path)(messages[0], timeout=context.seconds_left, metadata=metadata)
    received, size = [], 0
    try:
        async for message in answers:
            received.append(message)
            if (size := size + _FRAME_HEAD + len(message)) > context.ceiling:
                raise too_large(200, context.ceiling)
    except grpc.aio.AioRpcError as error:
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


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


@cache
def _system_authorities() -> bytes | None:
    """Those that HTTP calls trust, where they are in one file. Else the library has its own."""
    file = ssl.get_default_verify_paths().cafile
    return Path(file).read_bytes() if file else None
