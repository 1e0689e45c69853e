"""Adds a connection's credentials to a call. This is below the ledger and the journal, which never see them."""

from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace

from connectors.connection import Caller, Credentials, Send
from connectors.connections.account import Account
from connectors.connections.echoes import scrubber
from connectors.connections.tokens import TokenKeeper
from connectors.http.client import Client
from connectors.http.request import origin_of
from connectors.rates import reserve_alone
from connectors.wire import NotAllowed, NotNow, OutboundRequest, Reply, TurnWanted

# A slow answer may repeat a token that has been renewed since.
_FORMS_KEPT = 16


class StoredCredentials(Credentials):
    """It lives until its connection is edited, and so does its token."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self._hidden = account.hidden
        self._keeper = TokenKeeper(account) if account.grant else None
        self.is_limited = account.rate_limit is not None

    async def reserve_turn(self, client: Client, patience: float) -> float:
        account = self.account
        if account.rate_limit is None:
            return 0.0
        wait = await (client.reserve_turn or reserve_alone)(TurnWanted(account.pk, account.rate_limit, patience))
        if wait > patience:
            # Those that wait for it come back in time to use the turn.
            raise NotNow(f"the connection `{account.name}` is at its rate limit", wait - min(patience / 2, 1.0))
        return wait

    async def current_secrets(self, caller: Caller) -> Mapping[str, str]:
        if self._keeper is None:
            return self.account.secrets
        return {**self.account.secrets, "token": await self._keeper.access(caller)}

    async def send(self, request: OutboundRequest, caller: Caller, send: Send) -> Reply:
        account = self.account
        if account.secrets and origin_of(request.url) not in account.origins:
            raise NotAllowed(
                f"the credentials of the connection `{account.name}` were entered for another scheme, host or port",
                ", ".join(account.origins),
            )
        secrets, tls = await self.current_secrets(caller), account.tls
        reply = await send(self._signed(request, secrets), tls)
        if reply.status == 401 and self._keeper is not None:
            # A 401 is a definite no, so even a write may go again.
            token = await self._keeper.access(caller, rejected=secrets["token"])
            reply = await send(self._signed(request, {"token": token}), tls)
        return reply

    def are_in(self, reply: Reply) -> bool:
        secrets = self._secrets()
        return bool(secrets) and scrubber(secrets, for_data=True).finds_in(reply)

    def without_echo(self, reply: Reply) -> Reply:
        secrets = self._secrets()
        return scrubber(secrets).reply(reply) if secrets else reply

    def harmless(self, text: str) -> str:
        secrets = self._secrets()
        return scrubber(secrets).text(text) if secrets else text

    def _signed(self, request: OutboundRequest, secrets: Mapping[str, str]) -> OutboundRequest:
        signed, forms = _presented(self.account, secrets, request)
        if forms and forms[0] not in self.presented:
            self.presented = (*self.presented, *forms)[-_FORMS_KEPT:]
        return signed

    def _secrets(self) -> tuple[str, ...]:
        held = self._keeper and self._keeper.held
        return (*self._hidden, *self.presented, *((held.access, held.refresh) if held else ()))


def _presented(
    account: Account, secrets: Mapping[str, str], request: OutboundRequest
) -> tuple[OutboundRequest, tuple[str, ...]]:
    """The request with the credential in it, and the forms in which that may come back."""
    options, headers = account.options, request.headers
    match account.auth, options.get("key_in", "header"):
        case "api_key", "query":
            pair = f"{quote(options.get('key_name', 'api_key'), safe='')}={quote(secrets['api_key'], safe='')}"
            url = request.url.partition("#")[0]
            return replace(request, url=f"{url}{'&' if '?' in url else '?'}{pair}"), (pair,)
        case "api_key", "cookie":
            pair = f"{options.get('key_name', 'api_key')}={secrets['api_key']}"
            cookies = "; ".join([*(value for key, value in headers if key.lower() == "cookie"), pair])
            return _with_header(request, "Cookie", cookies), (pair,)
        case "api_key", _:
            name, prefix = options.get("key_name", "X-API-Key"), options.get("key_prefix", "")
            credential = secrets["api_key"]
        case "basic", _:
            pair = f"{secrets['username']}:{secrets.get('password', '')}"
            name, prefix, credential = "Authorization", "Basic", b64encode(pair.encode()).decode()
        case "bearer" | "oauth2", _:
            name, prefix, credential = "Authorization", "Bearer", secrets["token"]
        case _:
            return request, ()
    value = f"{prefix} {credential}" if prefix else credential
    return _with_header(request, name, value), (credential, value)


def _with_header(request: OutboundRequest, name: str, value: str) -> OutboundRequest:
    others = [header for header in request.headers if header[0].lower() != name.lower()]
    return replace(request, headers=[*others, (name, value)])
