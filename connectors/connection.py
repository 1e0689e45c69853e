"""One tenant's account with a connector, as a delivery has it."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from connectors.http.client import Client
from connectors.wire import OutboundRequest, Reply
from flows.message.values import Value
from tenants.gate import TenantView

Send = Callable[[OutboundRequest, ssl.SSLContext | None], Awaitable[Reply]]


class Caller(Protocol):
    """What a token or a rate limit needs of a call's `Context`."""

    client: Client
    tenant: TenantView

    @property
    def seconds_left(self) -> float: ...


class Credentials:
    """Stands between a request and the wire, after the ledger and the journal have seen it. This one adds nothing."""

    is_limited = False
    # The forms in which `send` has lately given them out.
    presented: tuple[str, ...] = ()

    async def reserve_turn(self, client: Client, patience: float) -> float:
        """The seconds until the connection's rate limit allows this call. Raises NotNow if that is too late."""
        return 0.0

    async def take_turn(self, caller: Caller) -> None:
        # A call that starts with its time nearly spent would end in doubt.
        await asyncio.sleep(await self.reserve_turn(caller.client, caller.seconds_left / 2))

    def send(self, request: OutboundRequest, caller: Caller, send: Send) -> Awaitable[Reply]:
        """Call `send` with a changed copy of the request, and with a client certificate's context if there is one."""
        return send(request, None)

    def are_in(self, reply: Reply) -> bool:
        """Whether a successful reply repeats one of them."""
        return False

    def without_echo(self, reply: Reply) -> Reply:
        """A masked copy, fit for an error but never for a result."""
        return reply

    def harmless(self, text: str) -> str:
        return text


@dataclass(frozen=True, slots=True)
class ConnectionView:
    """`fields` are the settings, typed. `secrets` are the credentials and the sensitive fields.

    `revision` differs after every edit. `base_url` replaces the binding's, and `binding` chooses among its kinds.
    A connector that needs no connection runs on one whose name is empty.
    """

    connector: str
    name: str = ""
    revision: str = ""
    fields: Mapping[str, Value] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    scopes: frozenset[str] = frozenset()
    base_url: str = ""
    binding: str = ""
    credentials: Credentials = field(default_factory=Credentials, repr=False)


@cache
def anonymous(connector: str) -> ConnectionView:
    return ConnectionView(connector)
