"""Encryption of what must be kept whole, under the installation's key.

A sealed value is: key id (4 bytes), hour (4), nonce (12), AES-GCM ciphertext and tag. Random nonces are safe for
2**32 uses of a key, which a busy installation reaches in days, so each hour has its own key, derived from the main one.
"""

import hmac
import time
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.core.management import CommandError

from tenants import keyring
from tenants.randomness import twelve_bytes
from tenants.revision import Installation

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM


class UnsealError(Exception):
    """A value is damaged, or was sealed with a key that this node lacks."""


def seal(data: bytes) -> bytes:
    header, cipher = _sealer(int(time.time()) // 3600)
    nonce = twelve_bytes()
    return header + nonce + cipher.encrypt(nonce, data, None)


def unseal(sealed: bytes | memoryview) -> bytes:
    view = memoryview(sealed)
    cipher = _cipher(bytes(view[:8]))
    try:
        return cipher.decrypt(view[8:20], view[20:], None)
    except Exception as error:  # InvalidTag, or ValueError for one that was cut short.
        raise UnsealError("an encrypted value is damaged") from error


def has_newest_key(sealed: bytes) -> bool:
    return sealed[:4] == _sealer(int(time.time()) // 3600)[0][:4]


def forget_keys() -> None:
    """The key file is read again when it is next needed."""
    _keys.cache_clear()
    _sealer.cache_clear()
    _cipher.cache_clear()


def digest_key() -> bytes:
    """A secret for keyed hashes. It stays the same when the sealing key changes."""
    return _keys().digest


def check_fingerprint() -> None:
    """Refuse a database that was made with other keys. A new database takes ours."""
    ours = [keyring.fingerprint(key) for key in _keys().sealing]
    installation, _ = Installation.objects.get_or_create(pk=1)
    if not installation.fingerprint:
        Installation.objects.filter(fingerprint="").update(fingerprint=ours[0])
        installation.refresh_from_db()
    if installation.fingerprint not in ours:
        raise CommandError(
            f"this database was made with another key than the one in {settings.FAREND_KEY_FILE}; "
            "replace that file with the installation's own keys.json"
        )


@cache
def _keys() -> keyring.Keyring:
    return keyring.load(settings.FAREND_KEY_FILE)


def _key_id(key: bytes) -> bytes:
    return bytes.fromhex(keyring.fingerprint(key)[:8])


@lru_cache(maxsize=1)
def _sealer(hour: int) -> tuple[bytes, "AESGCM"]:
    header = _key_id(_keys().sealing[0]) + hour.to_bytes(4)
    return header, _cipher(header)


@lru_cache(maxsize=1024)
def _cipher(header: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    for key in _keys().sealing:
        if _key_id(key) == header[:4]:
            return AESGCM(hmac.digest(key, header, "sha256"))
    raise UnsealError("a value was encrypted with a key that is not in the key file")
