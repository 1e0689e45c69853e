"""Access tokens. A lease on the grant's row lets one process renew at a time: a refresh token may work only once."""

import asyncio
import time
from typing import NamedTuple

from django.db import Error
from django.db.models.functions import Now

from connectors.connection import Caller
from connectors.connections.account import Account
from connectors.models.connection import Grant, Tokens
from connectors.transactions import transact
from connectors.wire import NeverSent, NotNow, NoToken

LEASE = 25.0
# The first and the longest pause before it is asked again: after a refusal, and after any other failure.
_AFTER_REFUSAL, _AFTER_FAILURE = (10.0, 300.0), (1.0, 8.0)
_LOOK_AGAIN = 0.05


class _Lease(NamedTuple):
    """The right to renew, until then."""

    tokens: Tokens
    until: float


class _Failure(NamedTuple):
    """`throttled` is how much longer a 429 holds."""

    text: str
    throttled: float = 0.0


class TokenKeeper:
    def __init__(self, account: Account) -> None:
        self.account = account
        self.held: Tokens | None = None
        self._renewal: asyncio.Task[_Failure | None] | None = None

    async def access(self, caller: Caller, rejected: str = "") -> str:
        """An access token that is good as far as we know, and is not the `rejected` one."""
        if self.held is None or not self.held.serves(time.time(), rejected):
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._obtain(caller, rejected))
            # Not awaited itself: a delivery that gives up must not take a new refresh token's only copy with it.
            done, _ = await asyncio.wait([self._renewal], timeout=caller.seconds_left / 2)
            if failure := done.pop().result() if done else _Failure("asking for one takes too long"):
                text = f"the connection `{self.account.name}` has no token: {failure.text}"
                raise NotNow(text, failure.throttled) if failure.throttled else NeverSent(text)
        assert self.held
        return self.held.access

    async def _obtain(self, caller: Caller, rejected: str) -> _Failure | None:
        """Sets `held`, or gives the reason why not."""
        grant = self.account.grant
        try:
            while (found := await transact(_claim, grant, rejected)) is None:
                await asyncio.sleep(_LOOK_AGAIN)
            if isinstance(found, _Failure):
                return found
            if isinstance(found, Tokens):
                self.held = found
                return None
            try:
                tokens = await self._renew(caller, found.tokens)
            except NeverSent as error:
                return await transact(_note_failure, grant, found.until, error)
        except Error:
            return _Failure("the database is unavailable")
        while True:
            try:
                await transact(_keep, grant, tokens)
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


def _claim(grant: int, rejected: str) -> Tokens | _Lease | _Failure | None:
    """Tokens that serve, the lease to renew them, why there are none, or None while another process renews."""
    row = Grant.objects.select_for_update().filter(pk=grant).annotate(now=Now()).first()
    if row is None:
        return _Failure("its credentials have just been changed")
    tokens, now = row.read(), row.now.timestamp()
    if tokens.serves(time.time(), rejected):
        return tokens
    if row.held_until > now:
        return _failure_of(row, now) if row.error else None
    Grant.objects.filter(pk=grant).update(held_until=now + LEASE, error="")
    return _Lease(tokens, now + LEASE)


def _note_failure(grant: int, until: float, error: NeverSent) -> _Failure:
    row = Grant.objects.filter(pk=grant, held_until=until).select_for_update().annotate(now=Now()).first()
    if row is None:
        return _Failure(str(error))
    status, asked = (error.status, error.retry_after) if isinstance(error, NoToken) else (0, 0.0)
    first, longest = _AFTER_REFUSAL if 400 <= status < 500 else _AFTER_FAILURE
    now, pause = row.now.timestamp(), min(first * 2 ** min(row.failures, 10), longest)
    row.held_until, row.error = now + max(asked, pause if not asked or row.failures else 0), str(error)
    row.failures, row.throttled = row.failures + 1, status == 429
    row.save()
    return _failure_of(row, now)


def _failure_of(row: Grant, now: float) -> _Failure:
    return _Failure(row.error, row.held_until - now if row.throttled else 0.0)


def _keep(grant: int, tokens: Tokens) -> None:
    # Also if our lease has run out: the old refresh token is spent, so a later holder can have got nothing with it.
    Grant.objects.filter(pk=grant).update(sealed=tokens.sealed(), held_until=0, error="", failures=0)
