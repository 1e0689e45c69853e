"""A connection's own trust, and its client certificate."""

import secrets
import ssl
import tempfile
from functools import lru_cache
from typing import Any


class _Context(ssl.SSLContext):
    def wrap_bio(self, incoming: ssl.MemoryBIO, *others: Any, **options: Any) -> ssl.SSLObject:
        made: Any = super().wrap_bio(incoming, *others, **options)
        made.incoming = incoming  # for `UnreadAlert`
        return made


@lru_cache(maxsize=256)
def tls_context(authority: str | None, certificate: str | None, key: str | None, http2: bool = False) -> ssl.SSLContext:
    """Raises ValueError, with words for the person who entered them."""
    try:
        made = ssl.create_default_context(cadata=authority)
    except (ssl.SSLError, TypeError) as error:
        raise ValueError("`ca_cert` is not a certificate in PEM form") from error
    made.__class__ = _Context  # Python's defaults can be had only in its own class.
    if http2:
        made.set_alpn_protocols(["h2"])
    else:
        # A server that wants a certificate for some paths only asks for it after the request. HTTP/2 forbids that.
        made.post_handshake_auth = True
    if certificate:
        _load_identity(made, certificate, key or "")
    return made


def _load_identity(made: ssl.SSLContext, certificate: str, key: str) -> None:
    from cryptography.hazmat.primitives import serialization

    try:
        private = serialization.load_pem_private_key(key.encode(), None)
    except (ValueError, TypeError) as error:
        raise ValueError("`client_key` is not a private key in PEM form without a passphrase") from error
    # OpenSSL takes a key from a file only, so it touches the disk under a passphrase that is never kept.
    passphrase = secrets.token_hex(32).encode()
    locked = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(passphrase)
    )
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(locked + certificate.encode())
        try:
            made.load_cert_chain(file.name, password=passphrase)
        except ssl.SSLError as error:
            raise ValueError("`client_cert` is not a certificate in PEM form that belongs to `client_key`") from error
