"""Turns a host name into the addresses that a tenant may dial. Every protocol dials only what this gives."""

import asyncio
import socket

from connectors.wire import NeverSent, NotAllowed
from tenants.gate import TenantView

CONNECT_SECONDS = 10.0


async def allowed_addresses(tenant: TenantView, host: str, port: int) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise NeverSent("the far end's host name could not be resolved", f"{host}: {error}") from error
    refusals = {str(info[4][0]): tenant.egress.refusal(host, str(info[4][0])) for info in found}
    allowed = [address for address, refusal in refusals.items() if refusal is None]
    if not allowed:
        raise NotAllowed(
            "the far end's address is not public and not allowed for this tenant; an operator can allow a host with "
            f"`farend tenant allow {tenant.slug} HOST`",
            next(iter(refusals.values())) or "",
        )
    return allowed


async def dial(tenant: TenantView, host: str, port: int, seconds: float) -> socket.socket:
    """It gives up well within `seconds`, since a call that runs out of time cannot tell that it sent nothing."""
    addresses = await allowed_addresses(tenant, host, port)
    patience = min(CONNECT_SECONDS, seconds / 2) / len(addresses)
    problems = []
    for address in addresses:
        try:
            async with asyncio.timeout(patience):
                return await _connected(address, port)
        except OSError as error:
            problems.append(f"{address} port {port}: {str(error) or 'no answer'}")
    raise NeverSent("the far end could not be reached", "; ".join(problems))


async def _connected(address: str, port: int) -> socket.socket:
    made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        made.setblocking(False)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        await asyncio.get_running_loop().sock_connect(made, (address, port))
    except BaseException:
        made.close()
        raise
    return made
