"""The channels to one server. They dial only checked addresses, and go through no proxy."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import grpc

from connectors.alerts import is_refusal_page, refused_certificate
from connectors.context import Context
from connectors.dialing import CONNECT_SECONDS
from connectors.tls import tls_context
from connectors.wire import NeverSent, OutboundRequest, WireError

# A server that retires a connection turns away the calls past its limit, and the library sends each of them again only
# once. This few fit on the next connection.
CALLS_AT_ONCE = 4
_LARGEST = 2**31 - 1
_ALERT_SECONDS = 2.0
_OPTIONS = {
    "grpc.enable_http_proxy": 0,
    # Without a policy, which only a service config can give, these are just the retries of calls that no server saw.
    "grpc.enable_retries": 1,
    "grpc.service_config_disable_resolution": 1,
    "grpc.per_rpc_retry_buffer_size": _LARGEST,
    "grpc.primary_user_agent": "Farend",
    "grpc.use_local_subchannel_pool": 1,
}


@dataclass(frozen=True, slots=True)
class Dial:
    """Equal ones share their channels."""

    host: str
    port: int
    secure: bool
    ceiling: int

    @asynccontextmanager
    async def __call__(self, context: Context) -> AsyncIterator["Channels"]:
        addresses = await context.addresses(self.host, self.port)
        for address in addresses:
            async with Channels(self, address, context) as channels:
                with channels.one() as channel:
                    is_chosen = address == addresses[-1] or await _connected(channel, CONNECT_SECONDS)
                if is_chosen:
                    yield channels
                    return


class Channels(AsyncExitStack):
    def __init__(self, dial: Dial, address: str, context: Context) -> None:
        super().__init__()
        self.has_answered = False
        self._dial = dial
        self._target = f"{'ipv6' if ':' in address else 'ipv4'}:{_bracketed(address)}:{dial.port}"
        self._pems = [context.connection.secrets.get(name) or None for name in ("ca_cert", "client_cert", "client_key")]
        # A channel is in here once for each call that it has room for.
        self._free: list[Any] = []

    @contextmanager
    def one(self) -> Iterator[Any]:
        if not self._free:
            self._free = [self._open()] * CALLS_AT_ONCE
        channel = self._free.pop()
        try:
            yield channel
        finally:
            self._free.append(channel)

    async def require_connection(self, channel: Any, context: Context) -> None:
        """Raises NeverSent."""
        if await _connected(channel, min(CONNECT_SECONDS, context.seconds_left * 0.8)):
            return
        if self._dial.secure and (refusal := await self._refusal(context)):
            raise refusal
        cause = "the connection or the TLS handshake" if self._dial.secure else "the connection"
        raise NeverSent(f"the far end cannot be reached: {cause} failed", self._dial.host)

    async def nginx_refuses_certificate(self, context: Context) -> bool:
        """The library hides the page that says so, so this asks for it again. An answer shows that it was taken."""
        dial = self._dial
        if self.has_answered or not dial.secure:
            return False
        request = OutboundRequest("OPTIONS", f"https://{_bracketed(dial.host)}:{dial.port}/", [], None)
        try:
            return is_refusal_page(await context.bare_http(request, context.tls()))
        except WireError:
            return False

    def _open(self) -> Any:
        dial = self._dial
        options = [
            *_OPTIONS.items(),
            ("grpc.default_authority", f"{_bracketed(dial.host)}:{dial.port}"),
            ("grpc.max_receive_message_length", min(dial.ceiling, _LARGEST)),
        ]
        if dial.secure:
            authority, certificate, key = (pem and pem.encode() for pem in self._pems)
            credentials = grpc.ssl_channel_credentials(authority or _system_authorities(), key, certificate)
            options.append(("grpc.ssl_target_name_override", dial.host))
            channel = grpc.aio.secure_channel(self._target, credentials, options)
        else:
            channel = grpc.aio.insecure_channel(self._target, options)
        self.push_async_callback(channel.close)
        return channel

    async def _refusal(self, context: Context) -> NeverSent | None:
        """The library does not say why it has no connection, so this shakes hands once more, and sends nothing."""
        dial, tls = self._dial, tls_context(*self._pems, http2=True)
        try:
            async with asyncio.timeout(min(_ALERT_SECONDS, context.seconds_left / 2)):
                sock = await context.dial(dial.host, dial.port)
                reader, writer = await asyncio.open_connection(sock=sock, ssl=tls, server_hostname=dial.host)
                try:
                    if await reader.read(1):
                        return None
                finally:
                    writer.transport.abort()
        except ConnectionError:
            pass
        except (OSError, NeverSent) as error:
            return refused_certificate(error)
        # gRPC's own servers send no alert.
        return NeverSent("the far end hung up during TLS; it may want another client certificate (`client_cert`)")


async def _connected(channel: Any, seconds: float) -> bool:
    states = grpc.ChannelConnectivity
    if channel.get_state() is states.READY:
        return True
    try:
        async with asyncio.timeout(seconds):
            while (state := channel.get_state(try_to_connect=True)) in (states.IDLE, states.CONNECTING):
                await channel.wait_for_state_change(state)
    except TimeoutError:
        return False
    return state is states.READY


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


@cache
def _system_authorities() -> bytes | None:
    """Those that HTTP calls trust, where they are in one file. Else the library has its own."""
    file = ssl.get_default_verify_paths().cafile
    return Path(file).read_bytes() if file else None
