"""Inflates a gzip body, and stops at a ceiling."""

import asyncio
import gzip
import io
import zlib

GZIP_NAMES = ("gzip", "x-gzip")
# Deflate shrinks by at most about 1,000 to 1, so this much cannot hold the event loop for long.
_INLINE_BYTES = 4096


async def inflate(data: bytes, ceiling: int) -> bytes:
    """At most one byte more than `ceiling`, so that the caller sees it was passed. Raises ValueError if damaged."""
    if len(data) <= _INLINE_BYTES:
        return _inflate(data, ceiling)
    return await asyncio.to_thread(_inflate, data, ceiling)


def _inflate(data: bytes, ceiling: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(ceiling + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"it is marked as gzip, but cannot be inflated ({error})") from error
