"""Lets httpx send through our client, so that a tenant's egress rules hold for it too."""

import ssl
from time import monotonic

import httpx

from connectors.http.client import Client
from tenants.gate import TenantView

# Our client frames the request and inflates the answer itself.
_LEFT_TO_THE_CLIENT = frozenset({"host", "content-length", "connection", "accept-encoding", "user-agent"})


class GuardedTransport(httpx.AsyncBaseTransport):
    """It raises WireError, not httpx's own errors."""

    def __init__(
        self, client: Client, tenant: TenantView, timeout: float, ceiling: int, tls: ssl.SSLContext | None = None
    ) -> None:
        self.client = client
        self.tenant = tenant
        self.timeout = timeout
        self.ceiling = ceiling
        self.tls = tls

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        headers = [pair for pair in request.headers.multi_items() if pair[0] not in _LEFT_TO_THE_CLIENT]
        body, deadline = await request.aread() or None, monotonic() + self.timeout
        reply = await self.client.send(
            self.tenant, request.method, str(request.url), headers, body, deadline, self.ceiling, self.tls
        )
        answered = [(name.encode(), value.encode()) for name, value in reply.headers]
        return httpx.Response(reply.status, headers=answered, content=reply.body)
