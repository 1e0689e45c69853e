"""Turns a host name into the addresses that a tenant may dial. Every protocol dials only what this gives."""

import asyncio
import socket

from connectors.wire import NeverSent, NotAllowed
from tenants.gate import TenantView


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
