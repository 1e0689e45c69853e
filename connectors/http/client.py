"""The client: it dials only checked addresses, follows no redirect, keeps no cookie and repeats nothing.

It runs on the event loop itself. Clients that hand each call to another thread cost several times a whole delivery.
"""

import asyncio
import ssl
from collections import defaultdict
from collections.abc import Awaitable, Callable
from time import monotonic

from connectors.alerts import refused_certificate
from connectors.compression import GZIP_NAMES, inflate
from connectors.deadlines import Watchdog
from connectors.dialing import CONNECT_SECONDS, allowed_addresses
from connectors.http.connection import Connection, too_large
from connectors.http.request import Origin, request_head, split_url
from connectors.resources import Resources
from connectors.sending import Sending
from connectors.tls import tls_context
from connectors.wire import AnswerUnusable, HeaderPairs, NeverSent, Reply, TurnWanted
from tenants.gate import TenantView

# A write that meets a connection just as the far end closes it is lost in doubt. Common servers wait 2 s or more.
IDLE_SECONDS = 1.5


class Client:
    def __init__(self) -> None:
        self._idle: dict[tuple[str, Origin, ssl.SSLContext | None], list[Connection]] = defaultdict(list)
        self._watchdog = Watchdog()
        self.resources = Resources()
        # The HOST:PORT that each tenant's connection to a connector dialled last, after the connection's revision.
        self.dialled: dict[tuple[str, str, str], tuple[str, str]] = {}
        # A process that delivers has its writer reserve the turns of a rate limit.
        self.reserve_turn: Callable[[TurnWanted], Awaitable[float]] | None = None

    async def send(
        self,
        tenant: TenantView,
        method: str,
        url: str,
        headers: HeaderPairs,
        body: bytes | None,
        deadline: float,
        ceiling: int,
        tls: ssl.SSLContext | None = None,
        sending: Sending | None = None,
    ) -> Reply:
        """Raises a WireError. `deadline` is on the monotonic clock; `ceiling` counts the reply's inflated bytes."""
        origin, target = split_url(url)
        head = request_head(method, origin, target, headers, body)
        key = (tenant.slug, origin, tls)
        idle, kept = self._idle[key], True
        while idle:
            connection = idle.pop()
            if connection.reusable and connection.egress is tenant.egress and connection.deadline > monotonic():
                break
            connection.close()
        else:
            connection, kept = await _connect(tenant, origin, tls, deadline), False

        try:
            is_first = sending is not None and await sending.begin()
        except BaseException:
            connection.close()
            raise
        connection.deadline = deadline
        self._watchdog.watch(connection)
        try:
            reply = await connection.exchange(head, body, ceiling, method == "HEAD")
        except NeverSent:
            if not kept:
                raise
            # The far end's keep-alive ran out just now, and no byte has left.
            if sending is not None and is_first:
                await sending.take_back()
            return await self.send(tenant, method, url, headers, body, deadline, ceiling, tls, sending)
        finally:
            self._watchdog.release(connection)
            if connection.reusable:
                connection.deadline = monotonic() + IDLE_SECONDS
                self._idle[key].append(connection)
            else:
                connection.close()
        encoding = reply.header("content-encoding")
        return await _decoded(reply, encoding.lower(), ceiling) if encoding and reply.body else reply

    def close_idle(self, everything: bool = False) -> None:
        """Close the connections that have waited too long to be used again."""
        now = monotonic()
        for key, idle in list(self._idle.items()):
            for connection in idle:
                if everything or connection.deadline <= now:
                    connection.close()
            idle[:] = [connection for connection in idle if connection.reusable]
            if not idle:
                del self._idle[key]


async def _connect(tenant: TenantView, origin: Origin, tls: ssl.SSLContext | None, deadline: float) -> Connection:
    loop = asyncio.get_running_loop()
    context = (tls or tls_context(None, None, None)) if origin.secure else None
    failure: Exception = TimeoutError()
    try:
        async with asyncio.timeout(deadline - monotonic()):
            for address in await allowed_addresses(tenant, origin.host, origin.port):
                try:
                    async with asyncio.timeout(CONNECT_SECONDS):
                        _, connection = await loop.create_connection(
                            lambda: Connection(tenant.egress),
                            address,
                            origin.port,
                            ssl=context,
                            server_hostname=origin.host if context else None,
                        )
                    if not connection.transport.is_closing():
                        return connection
                    failure = await connection.ended() or ConnectionResetError()
                except OSError as error:
                    failure = error
    except TimeoutError as error:
        failure = error
    problem = refused_certificate(failure) or f"the far end cannot be reached: {_cause(failure)}"
    raise NeverSent(str(problem), f"{origin.host}: {failure}") from failure


def _cause(failure: Exception) -> str:
    if isinstance(failure, ssl.SSLCertVerificationError):
        return "its TLS certificate is not trusted"
    if isinstance(failure, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(failure, ConnectionRefusedError):
        return "the connection was refused"
    return "connecting timed out" if isinstance(failure, TimeoutError) else "the connection failed"


async def _decoded(reply: Reply, encoding: str, ceiling: int) -> Reply:
    if encoding == "identity":
        return reply
    if encoding not in GZIP_NAMES:
        raise AnswerUnusable("the far end's answer has a content encoding other than gzip", reply.status)
    try:
        body = await inflate(reply.body, ceiling)
    except ValueError as error:
        raise AnswerUnusable(f"the far end's answer is damaged: {error}", reply.status) from error
    if len(body) > ceiling:
        raise too_large(reply.status, ceiling)
    headers = [pair for pair in reply.headers if pair[0] not in ("content-encoding", "content-length")]
    return Reply(reply.status, headers, body)
