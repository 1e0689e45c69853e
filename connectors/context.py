"""What a binding is handed for one call, poll or subscription."""

import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from time import monotonic
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from connectors.connection import ConnectionView
from connectors.dialing import allowed_addresses, dial
from connectors.http.client import Client
from connectors.pool import Pool, Session
from connectors.resources import Held
from connectors.sending import Sending
from connectors.tls import tls_context
from connectors.tracing import traced
from connectors.wire import ActionFailed, OutboundRequest, Reply
from flows.message.body import ReadOptions
from flows.message.values import Value
from tenants.gate import TenantView

Resource = TypeVar("Resource")
Open = TypeVar("Open", bound=Session)


class Notes(Protocol):
    """One value that a subscription keeps on disk, also through a change of the flow's `with`."""

    async def recall(self) -> Value: ...

    async def remember(self, note: Value) -> None: ...


class Listener(Struct, frozen=True):
    """The flow that a trigger runs for. `id` is the same on all nodes, and no other installation's flow has it."""

    flow: str
    id: str
    every: float
    options: ReadOptions
    notes: Notes


class Context(Struct):
    """`deadline` is on the monotonic clock, and `ceiling` is the most bytes that an answer may have.

    `idempotency_key` is the same on every reissue of a `keyed` action. With `refresh` the flow asked that no cache
    answers. With `simulate` this is a dry run of an action that promised not to commit in one.
    """

    client: Client
    tenant: TenantView
    connection: ConnectionView
    deadline: float
    ceiling: int
    idempotency_key: str | None = None
    refresh: bool = False
    simulate: bool = False
    listener: Listener | None = None
    traceparent: str | None = None
    sending: Sending | None = None
    has_posted: bool = False

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - monotonic())

    def addresses(self, host: str, port: int) -> Awaitable[list[str]]:
        """The addresses of a host that the tenant may reach. Dial one of these, never the name."""
        self._note_dialled(host, port)
        return allowed_addresses(self.tenant, host, port)

    def dial(self, host: str, port: int) -> Awaitable[socket.socket]:
        """A non-blocking socket to the first of those addresses that answers. Raises NotAllowed or NeverSent."""
        self._note_dialled(host, port)
        return dial(self.tenant, host, port, self.seconds_left)

    def _note_dialled(self, host: str, port: int) -> None:
        connection = self.connection
        self.client.dialled[self.tenant.slug, connection.connector, connection.name] = (
            connection.revision,
            f"{host}:{port}",
        )

    async def about_to_send(self) -> None:
        """For a binding that `announces_sending`: await this once it is connected, before a write's first byte."""
        if self.sending is not None:
            await self.sending.begin()

    def tls(self) -> ssl.SSLContext:
        """It verifies, by the connection's `ca_cert` or else the system's authorities. It is shared: change nothing."""
        secrets = self.connection.secrets
        return tls_context(secrets.get("ca_cert"), secrets.get("client_cert"), secrets.get("client_key"))

    def http(self, request: OutboundRequest) -> Awaitable[Reply]:
        """Send with the connection's credentials. Raises a WireError."""
        if self.traceparent:
            request = OutboundRequest(
                request.method, request.url, traced(request.headers, self.traceparent), request.body
            )
        return self.connection.credentials.send(request, self, self.bare_http)

    async def bare_http(self, request: OutboundRequest, tls: ssl.SSLContext | None = None) -> Reply:
        method, url, headers, body = request.method, request.url, request.headers, request.body
        reply = await self.client.send(
            self.tenant, method, url, headers, body, self.deadline, self.ceiling, tls, self.sending
        )
        self.has_posted |= method in ("POST", "PATCH") and not 400 <= reply.status < 500
        return reply

    @asynccontextmanager
    async def pooled(
        self, make: Callable[["Context"], AbstractAsyncContextManager[Resource]]
    ) -> AsyncIterator[Resource]:
        """A client or pool that this tenant's calls on this connection share, side by side.

        `make` is entered at the first use. It is left once the connection or the tenant's egress rules have changed,
        when it has been idle for a minute, at shutdown, and after a use that raised anything but ActionFailed.
        """
        held = _hold(self, make)
        try:
            yield await held.open(make, self)
        except BaseException as error:
            if not isinstance(error, ActionFailed):
                self.client.resources.discard(held)
            raise
        finally:
            held.release()

    def session(self, connect: Callable[["Context"], Awaitable[Open]], most: int) -> AbstractAsyncContextManager[Open]:
        """One of at most `most` sessions, for this call alone. Raises NeverSent if none can be had in good time.

        A session is kept for later calls while it is `usable`, unless its use raised anything but ActionFailed.
        """
        return _SessionUse(self, connect, most)


def _hold(context: Context, make: object) -> Held:
    tenant, connection = context.tenant, context.connection
    key = (tenant.slug, connection.connector, connection.name, make)
    return context.client.resources.hold(key, (connection.revision, tenant.egress))


class _SessionUse:
    """A pool looks after its own failures, and is not replaced because of one. As a generator this is slower."""

    def __init__(self, context: Context, connect: Callable[[Context], Awaitable[Session]], most: int) -> None:
        self._context = context
        self._connect = partial(connect, context)
        self._most = most

    async def __aenter__(self) -> Any:
        self._held = _hold(self._context, Pool)
        try:
            self._pool: Pool = await self._held.open(Pool)
            self._session = await self._pool.take(self._connect, self._most, self._context.deadline)
        except BaseException:
            self._held.release()
            raise
        return self._session

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._held.release()
        self._pool.give_back(self._session, error is None or isinstance(error, ActionFailed))
