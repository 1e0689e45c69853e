"""What a binding is handed for one call, poll or subscription."""

import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from connectors.calls import Reply
from connectors.connection import ConnectionView, Request
from connectors.connections.tls import context as tls_context
from connectors.dialing import allowed_addresses, dial
from connectors.pool import Loan, Session
from connectors.tracing import traced
from flows.message.body import ReadOptions
from tenants.gate import TenantView

if TYPE_CHECKING:
    from connectors.executor import Transport

Resource = TypeVar("Resource")
Lent = TypeVar("Lent", bound=Session)


class Listener(Struct, frozen=True):
    """The flow that a trigger runs for. `id` is the same on all nodes, and no other installation's flow has it."""

    flow: str
    id: str
    every: float
    options: ReadOptions


class Context(Struct):
    """`deadline` is on the monotonic clock, and `ceiling` is the most bytes that an answer may have.

    `idempotency_key` is the same on every reissue of a `keyed` action. With `refresh` the flow asked that no cache
    answers. With `simulate` this is a dry run of an action that promised not to commit in one.
    """

    transport: "Transport"
    tenant: TenantView
    connection: ConnectionView
    deadline: float
    ceiling: int
    idempotency_key: str | None = None
    refresh: bool = False
    simulate: bool = False
    listener: Listener | None = None
    traceparent: str | None = None

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - monotonic())

    def addresses(self, host: str, port: int) -> Awaitable[list[str]]:
        """The addresses of a host that the tenant may reach. Dial one of these, never the name."""
        return allowed_addresses(self.tenant, host, port)

    def dial(self, host: str, port: int) -> Awaitable[socket.socket]:
        """A non-blocking socket to the first of those addresses that answers. Raises NotAllowed or NeverSent."""
        return dial(self.tenant, host, port, self.seconds_left)

    def tls(self) -> ssl.SSLContext:
        """It verifies, by the connection's `ca_cert` or else the system's authorities. It is shared: change nothing."""
        secrets = self.connection.secrets
        return tls_context(secrets.get("ca_cert"), secrets.get("client_cert"), secrets.get("client_key"))

    def http(self, request: Request) -> Awaitable[Reply]:
        """Send with the connection's credentials. Raises a WireError."""
        if self.traceparent:
            request = Request(request.method, request.url, traced(request.headers, self.traceparent), request.body)
        return self.connection.credentials.send(request, self, self.bare_http)

    def bare_http(self, request: Request, tls: ssl.SSLContext | None = None) -> Awaitable[Reply]:
        return self.transport.send(
            self.tenant, request.method, request.url, request.headers, request.body, self.deadline, self.ceiling, tls
        )

    def pooled(
        self, make: Callable[["Context"], AbstractAsyncContextManager[Resource]]
    ) -> AbstractAsyncContextManager[Resource]:
        """A client or pool that this tenant's calls on this connection share, side by side.

        `make` is entered at the first use. It is left once the connection or the tenant's egress rules have changed,
        when it has been idle for a minute, at shutdown, and after a use that raised anything but ActionFailed.
        """
        return self.transport.resources.use(self, make)

    def session(self, connect: Callable[["Context"], Awaitable[Lent]], most: int) -> AbstractAsyncContextManager[Lent]:
        """One of at most `most` sessions, for this call alone. Raises NeverSent if none can be had in good time.

        A session is kept for later calls while it is `usable`, unless its use raised anything but ActionFailed.
        """
        return Loan(self, connect, most)
