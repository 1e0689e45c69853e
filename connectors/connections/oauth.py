"""The requests of OAuth 2: the address at which a person consents, and the asking for a token."""

import ssl
from time import monotonic
from typing import Annotated

import httpx
import msgspec
from authlib.oauth2 import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from connectors.connections.account import Account
from connectors.connections.echoes import scrubber
from connectors.http.client import Client
from connectors.wire import NeverSent, NoToken, WireError, retry_after
from tenants.gate import TenantView

TIMEOUT = 15.0
_CEILING = 2**20
_ERROR_CODE = r"^[a-z_]{1,40}\Z"
# Our client frames the request and inflates the answer itself.
_LEFT_TO_THE_CLIENT = frozenset({"host", "content-length", "connection", "accept-encoding", "user-agent"})


class Issued(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[ -~]+\Z")]
    refresh_token: str | None = None
    expires_in: float | None = None
    scope: str | list[str] | None = None


class _Refusal(msgspec.Struct):
    error: Annotated[str, msgspec.Meta(pattern=_ERROR_CODE)]


class _Transport(httpx.AsyncBaseTransport):
    """Lets httpx send through our client, so that a tenant's egress rules hold for it too. It raises WireError."""

    def __init__(self, client: Client, tenant: TenantView, tls: ssl.SSLContext | None) -> None:
        self.client = client
        self.tenant = tenant
        self.tls = tls

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        headers = [pair for pair in request.headers.multi_items() if pair[0] not in _LEFT_TO_THE_CLIENT]
        body, deadline = await request.aread() or None, monotonic() + TIMEOUT
        reply = await self.client.send(
            self.tenant, request.method, str(request.url), headers, body, deadline, _CEILING, self.tls
        )
        answered = [(name.encode(), value.encode()) for name, value in reply.headers]
        return httpx.Response(reply.status, headers=answered, content=reply.body)


def consent_url(account: Account, redirect_uri: str, state: str, verifier: str) -> str:
    return prepare_grant_uri(
        account.options["authorize_url"],
        account.secrets["client_id"],
        "code",
        redirect_uri,
        list(account.scopes),
        state,
        code_challenge=create_s256_code_challenge(verifier),
        code_challenge_method="S256",
    )


async def ask(client: Client, tenant: TenantView, account: Account, grant_type: str, **parameters: str) -> Issued:
    """Any failure is NeverSent: whatever became of this request, the call that needs the token has not left."""
    secret = account.secrets.get("client_secret")
    method = f"client_secret_{account.options.get('client_auth', 'basic')}" if secret else "none"
    url, headers, body = ClientAuth(account.secrets.get("client_id"), secret, method).prepare(
        "POST",
        account.options["token_url"],
        {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"},
        prepare_token_request(grant_type, **parameters),
    )
    transport = _Transport(client, tenant, account.tls)
    try:
        async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
            response = await http.post(url, headers=dict(headers), content=body)
    except WireError as error:
        raise NeverSent(f"asking for a token failed: {error}") from error
    try:
        return msgspec.json.decode(response.content, type=Issued, strict=False)
    except msgspec.DecodeError:
        code = scrubber((*account.hidden, parameters.get("refresh_token", ""))).text(_code(response))
        status, wait = response.status_code, retry_after(response.headers.get("retry-after"))
        raise NoToken(f"the token endpoint answered {status} {code}", status, wait or 0.0) from None


def _code(response: httpx.Response) -> str:
    """Only the error's code is told. Its description may quote what was sent."""
    try:
        return f"with `{msgspec.json.decode(response.content, type=_Refusal).error}`"
    except msgspec.DecodeError:
        return "without a token"
