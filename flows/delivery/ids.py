"""The ids of deliveries, and the digests that stand for keys in the tables."""

import time
from functools import cache, lru_cache
from hashlib import blake2b

from tenants.crypto import digest_key
from tenants.randomness import twelve_bytes


def new_id() -> str:
    """32 hex digits: the microsecond, then 72 random bits."""
    return ((time.time_ns() // 1000).to_bytes(7) + twelve_bytes()[:9]).hex()


def time_of(some_id: str) -> float:
    return int(some_id[:14], 16) / 1e6


def first_id_at(seconds: float) -> str:
    """Sorts before the id of every delivery that began at this time or later."""
    return f"{max(0, int(seconds * 1e6)):014x}"


def key_digest(scope: str, key: str) -> bytes:
    """What the tables hold in place of a key, which may be long, hold NUL, or be a value that the journal masks."""
    digest = _scoped(scope).copy()
    digest.update(key.encode(errors="surrogatepass"))
    return digest.digest()


@lru_cache(maxsize=8192)
def _scoped(scope: str) -> blake2b:
    return blake2b(f"{scope}\n".encode(errors="surrogatepass"), key=digest_key(), digest_size=20)


def dedup_digest(full_name: str, key: str) -> bytes:
    """Keys that count upwards stay neighbours in the index, so a commit rewrites a few of its pages, not one each."""
    return key_digest(f"near {full_name}", key[:-2])[:6] + key_digest(full_name, key)[:16]


def correlation_digest(tenant: str, key: str) -> bytes:
    return key_digest(f"correlation {tenant}", key)


def value_digest(tenant: str, key: str) -> bytes:
    return key_digest(f"value {tenant}", key)


def seed_of(message_id: str) -> str:
    """Callers know a message's id, and must not be able to work out its uuid() from it."""
    return message_id + _salt()


@cache
def _salt() -> str:
    return key_digest("seed", "").hex()
