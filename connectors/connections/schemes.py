"""What each type of authentication takes: its secrets, and the options that say how they are presented."""

from collections.abc import Collection
from typing import NamedTuple

# The standard connector that lends credentials to plain endpoints. Each of its connections has a type of its own.
HTTP = "http"


class Setting(NamedTuple):
    label: str
    help: str = ""
    choices: tuple[str, ...] = ()
    multiline: bool = False


class Scheme(NamedTuple):
    secrets: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


SECRETS = {
    "api_key": Setting("API key"),
    "username": Setting("User name"),
    "password": Setting("Password"),
    "client_id": Setting("Client id"),
    "client_secret": Setting("Client secret"),
    "token": Setting("Token"),
    "refresh_token": Setting("Refresh token", "Only if you already have one."),
    "client_cert": Setting("Client certificate", "In PEM form, with any intermediates after it.", multiline=True),
    "client_key": Setting("Private key", "In PEM form, without a passphrase.", multiline=True),
}
OPTIONS = {
    "key_in": Setting("The key goes in", choices=("header", "query", "cookie")),
    "key_name": Setting("Under the name", "X-API-Key for a header, api_key otherwise."),
    "key_prefix": Setting("After the word", "Such as Token, for a header that wants one."),
    "token_url": Setting("Token URL"),
    "authorize_url": Setting("Authorization URL", "Where a person consents. Leave it empty for client credentials."),
    "client_auth": Setting("The client secret goes in", "The Basic header, or the posted form.", ("basic", "post")),
    "ca_cert": Setting("Trusted authority", "In PEM form. It replaces the system's authorities.", multiline=True),
}
SCHEMES = {
    "none": Scheme(),
    "api_key": Scheme(("api_key",), ("api_key",), ("key_in", "key_name", "key_prefix")),
    "basic": Scheme(("username", "password"), ("username",)),
    "bearer": Scheme(("token",), ("token",)),
    "oauth2": Scheme(
        ("client_id", "client_secret", "token", "refresh_token"), (), ("token_url", "authorize_url", "client_auth")
    ),
    "mtls": Scheme(("client_cert", "client_key"), ("client_cert", "client_key")),
}


def scheme_for(secrets: Collection[str]) -> str:
    """The simplest type that takes one of these secrets and leaves the fewest out."""
    return min(SCHEMES, key=lambda name: (len(set(secrets) - set(SCHEMES[name].secrets)), len(SCHEMES[name].secrets)))
