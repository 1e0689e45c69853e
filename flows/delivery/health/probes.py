"""Asks a far end whether it is there, in a way that changes nothing and carries no credential."""

import asyncio
import socket
from time import monotonic

from connectors.calls import Call
from connectors.connection import ConnectionView, anonymous
from connectors.context import Context
from connectors.http.client import Client
from connectors.http.request import split_url
from connectors.wire import AnswerUnusable, NotAllowed, OutboundRequest, WireError
from flows.delivery.health.outage import Probe
from tenants.gate import TenantView

PATIENCE = 5.0
_NOBODY_THERE = (502, 503, 504)
_CEILING = 64 * 1024
_HANG_UP_SECONDS = 0.5


def probe_for(call: Call, tenant: str, client: Client) -> Probe:
    """At the call's own path, since a proxy may serve other paths by itself."""
    connection = call.connection
    through = (connection.connector, connection.name) if connection and connection.name else None
    try:
        origin = split_url(call.url)[0]
    except NotAllowed:
        if connection is None:
            return Probe()
        revision, address = client.dialled.get((tenant, connection.connector, connection.name), (None, ""))
        method, target = ("CONNECT", address) if revision == connection.revision else ("", "")
        return Probe(method, target, revision=connection.revision)
    if call.method == "GRPC":
        return Probe("CONNECT", f"{origin.host}:{origin.port}")
    # A server answers HEAD by running what it would for GET.
    return Probe("OPTIONS" if call.method == "GET" else "HEAD", call.url.partition("?")[0], through)


async def answers(probe: Probe, client: Client, tenant: TenantView, connection: ConnectionView | None) -> bool:
    """True too where there is no way to ask, so that a real message will."""
    context = Context(client, tenant, connection or anonymous(""), monotonic() + PATIENCE, _CEILING)
    try:
        if probe.method == "CONNECT":
            host, _, port = probe.target.rpartition(":")
            with await context.dial(host, int(port)) as opened:
                return await _stays_open(opened)
        if probe.method:
            has_own_tls = connection and connection.secrets.keys() & {"ca_cert", "client_cert"}
            request = OutboundRequest(probe.method, probe.target, [("user-agent", "Farend (health probe)")], None)
            return (
                await context.bare_http(request, context.tls() if has_own_tls else None)
            ).status not in _NOBODY_THERE
    except AnswerUnusable as error:
        return error.status not in _NOBODY_THERE
    except WireError as error:
        return isinstance(error, NotAllowed)
    return True


async def _stays_open(opened: socket.socket) -> bool:
    """A TCP proxy accepts, and hangs up when it finds nobody behind it. A server greets, or waits for its client."""
    try:
        async with asyncio.timeout(_HANG_UP_SECONDS):
            return bool(await asyncio.get_running_loop().sock_recv(opened, 1))
    except TimeoutError:
        return True
    except OSError:
        return False
