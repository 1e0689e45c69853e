"""Undoes a message's `content_encoding`. Many senders put a charset there, which leaves nothing to undo."""

import gzip
import io
import re
import zlib

_OTHERS = ("br", "bzip2", "compress", "lz4", "lzma", "snappy", "xz", "zip", "zstd")


def decompressed(raw: bytes, encoding: str | None, ceiling: int) -> bytes:
    """Raises ValueError, with words for the dead letter."""
    if not encoding:
        return raw
    # Spring writes `gzip:UTF-8`.
    name = re.split("[:,]", encoding)[0].strip().lower()
    if name in _OTHERS:
        raise ValueError(f"its `content_encoding` is {name}, which only a flow with `format: bytes` can take")
    if name not in ("gzip", "x-gzip", "deflate"):
        return raw
    try:
        body = _inflated(raw, name, ceiling + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"its `content_encoding` is {name}, but it cannot be inflated ({error})") from error
    if len(body) > ceiling:
        raise ValueError(f"its `content_encoding` is {name}, and it inflates to more than {ceiling} bytes (max_size)")
    return body


def _inflated(raw: bytes, name: str, most: int) -> bytes:
    if name != "deflate":
        return gzip.GzipFile(fileobj=io.BytesIO(raw)).read(most)
    stream = zlib.decompressobj()
    body = stream.decompress(raw, most)
    if len(body) < most and (not stream.eof or stream.unused_data):
        raise EOFError("it does not end where its data does")
    return body
