"""What a process knows of a connection's credentials, and of how they are presented."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass

from connectors.tls import tls_context
from flows.language.program import RateLimit

# These are stored with the credentials, but far ends say them in ordinary answers.
NOT_HIDDEN = frozenset({"username", "client_id", "client_cert", "ca_cert"})


@dataclass(frozen=True, slots=True, repr=False)
class Account:
    """`origins` are where HTTP calls may take the credentials. `grant` is the row that holds the OAuth tokens."""

    pk: int
    name: str
    auth: str
    options: Mapping[str, str]
    secrets: Mapping[str, str]
    scopes: tuple[str, ...]
    origins: tuple[str, ...]
    rate_limit: RateLimit | None
    grant: int | None

    @property
    def hidden(self) -> tuple[str, ...]:
        return hidden_in(self.secrets)

    @property
    def tls(self) -> ssl.SSLContext | None:
        """None where the system's trust, with no client certificate, will do."""
        authority, certificate = self.options.get("ca_cert"), self.secrets.get("client_cert")
        return tls_context(authority, certificate, self.secrets.get("client_key")) if authority or certificate else None


def hidden_in(secrets: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(value for name, value in secrets.items() if name not in NOT_HIDDEN)
