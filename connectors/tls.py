"""A connection's own trust, and its client certificate."""

import secrets
import ssl
import tempfile
from functools import lru_cache


@lru_cache(maxsize=256)
def tls_context(authority: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext:
    """Raises ValueError, with words for the person who entered them."""
    try:
        made = ssl.create_default_context(cadata=authority)
    except (ssl.SSLError, TypeError) as error:
        raise ValueError("`ca_cert` is not a certificate in PEM form") from error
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
