"""OAuth 2's authorization code: a person goes to the provider, consents, and comes back with a code."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from connectors.connections import oauth
from connectors.connections.editing import replace_tokens
from connectors.connections.stored import account_of, connections
from connectors.http.client import Client
from connectors.models.connection import Connection, Tokens
from connectors.wire import NeverSent
from tenants import revision
from tenants.crypto import seal, unseal
from tenants.directory import view_of

SECONDS_TO_CONSENT = 900


class NotConnected(Exception):
    """Its text is for the person who tried."""


def begin(row: Connection, redirect_uri: str) -> tuple[str, dict[str, Any]]:
    """Where to send the person, and what their session must keep until they are back."""
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
    pending = {
        "connection": row.pk,
        "revision": row.revision,
        "state": state,
        "verifier": seal(verifier.encode()).hex(),
        "redirect_uri": redirect_uri,
        "until": time.time() + SECONDS_TO_CONSENT,
    }
    return oauth.consent_url(account_of(row), redirect_uri, state, verifier), pending


def awaited(pending: Mapping[str, Any] | None, state: str) -> bool:
    """Whether this browser is the one that set out, and is back in time."""
    if pending is None or pending["until"] < time.time():
        return False
    return secrets.compare_digest(state.encode(), pending["state"].encode())


def finish(pending: Mapping[str, Any], answer: Mapping[str, Any]) -> list[str]:
    """Store the tokens, and give the scopes that the provider says it has not granted."""
    unchanged = connections().filter(pk=pending["connection"], revision=pending["revision"])
    changed = NotConnected("the connection was changed meanwhile")
    if not answer.get("code"):
        raise NotConnected(f"the provider answered `{answer.get('error', 'without a code')[:60]}`")
    if (row := unchanged.first()) is None:
        raise changed
    asker = (view_of(row.tenant), account_of(row))
    proof = {"redirect_uri": pending["redirect_uri"], "code_verifier": unseal(bytes.fromhex(pending["verifier"]))}

    async def exchange() -> oauth.Issued:
        client = Client()
        try:
            return await oauth.ask(client, *asker, "authorization_code", code=answer["code"], **proof)
        finally:
            client.close_idle(everything=True)

    try:
        issued = asyncio.run(exchange())
    except NeverSent as error:
        raise NotConnected(str(error)) from error
    with transaction.atomic():
        revision.bump()
        if not unchanged.exists():
            raise changed
        replace_tokens(row, Tokens.issued(issued.access_token, issued.refresh_token or "", issued.expires_in))
    granted = issued.scope.replace(",", " ").split() if isinstance(issued.scope, str) else issued.scope
    return [scope for scope in row.scopes if granted is not None and scope not in granted]
