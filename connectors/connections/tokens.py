"""Access tokens. A lease on the grant's row lets one process renew at a time: a refresh token may work only once."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from django.db import Error, connection, transaction
from django.db.models.functions import Now

from connectors.connection import Caller
from connectors.connections.account import Account
from connectors.models.connection import Grant, Tokens
from connectors.wire import NeverSent

LEASE = 25.0
PAUSE_AFTER_FAILURE = 1.0
_LOOK_AGAIN = 0.05
Result = TypeVar("Result")


class _Lease(NamedTuple):
    """The right to renew, until then."""

    tokens: Tokens
    until: float


class TokenKeeper:
    def __init__(self, account: Account) -> None:
        self.account = account
        self.held: Tokens | None = None
        self._renewal: asyncio.Task[str | None] | None = None

    async def access(self, caller: Caller, rejected: str = "") -> str:
        """An access token that is good as far as we know, and is not the `rejected` one."""
        if self.held is None or not self.held.serves(time.time(), rejected):
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._obtain(caller, rejected))
            # Not awaited itself: a delivery that gives up must not take a new refresh token's only copy with it.
            done, _ = await asyncio.wait([self._renewal], timeout=caller.seconds_left / 2)
            if problem := done.pop().result() if done else "asking for one takes too long":
                raise NeverSent(f"the connection `{self.account.name}` has no token: {problem}")
        assert self.held
        return self.held.access

    async def _obtain(self, caller: Caller, rejected: str) -> str | None:
        """Sets `held`, or gives the reason why not."""
        grant = self.account.grant
        try:
            while (found := await _transact(_claim, grant, rejected)) is None:
                await asyncio.sleep(_LOOK_AGAIN)
            if isinstance(found, str):
                return found
            if isinstance(found, Tokens):
                self.held = found
                return None
            try:
                tokens = await self._renew(caller, found.tokens)
            except NeverSent as error:
                await _transact(_note_failure, grant, found.until, str(error))
                return str(error)
        except Error:
            return "the database is unavailable"
        while True:
            try:
                await _transact(_keep, grant, tokens)
            except Error:
                await asyncio.sleep(0.25)
            else:
                self.held = tokens
                return None

    async def _renew(self, caller: Caller, old: Tokens) -> Tokens:
        from connectors.connections.oauth import ask

        account, asker = self.account, (caller.client, caller.tenant, self.account)
        if old.refresh:
            issued = await ask(*asker, "refresh_token", refresh_token=old.refresh)
            return Tokens.issued(issued.access_token, issued.refresh_token or old.refresh, issued.expires_in)
        if old.consented or "client_secret" not in account.secrets:
            raise NeverSent("it has run out, and a person must connect again")
        issued = await ask(*asker, "client_credentials", scope=" ".join(account.scopes))
        # A client that can always ask again has no use for a refresh token, which might lapse.
        return Tokens.issued(issued.access_token, "", issued.expires_in, consented=False)


async def _transact(work: Callable[..., Result], *arguments: Any) -> Result:
    def run() -> Result:
        try:
            with transaction.atomic():
                return work(*arguments)
        finally:
            connection.close()

    return await asyncio.to_thread(run)


def _claim(grant: int, rejected: str) -> Tokens | _Lease | str | None:
    """Tokens that serve, the lease to renew them, why there are none, or None while another process renews."""
    row = Grant.objects.select_for_update().filter(pk=grant).annotate(now=Now()).first()
    if row is None:
        return "its credentials have just been changed"
    tokens, now = row.read(), row.now.timestamp()
    if tokens.serves(time.time(), rejected):
        return tokens
    if row.held_until > now:
        return row.error or None
    Grant.objects.filter(pk=grant).update(held_until=now + LEASE, error="")
    return _Lease(tokens, now + LEASE)


def _note_failure(grant: int, until: float, error: str) -> None:
    for row in Grant.objects.filter(pk=grant, held_until=until).select_for_update().annotate(now=Now()):
        row.held_until, row.error = row.now.timestamp() + PAUSE_AFTER_FAILURE, error
        row.save()


def _keep(grant: int, tokens: Tokens) -> None:
    # Also if our lease has run out: the old refresh token is spent, so a later holder can have got nothing with it.
    Grant.objects.filter(pk=grant).update(sealed=tokens.sealed(), held_until=0, error="")
