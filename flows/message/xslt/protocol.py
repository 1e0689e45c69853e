"""What passes between a process and its XSLT workers.

A frame is its length, then a marshalled tuple. Both ends are this interpreter, and a reply holds only text and bytes.
"""

import hashlib
import marshal
import struct
from typing import Any, NamedTuple

LENGTH = struct.Struct("<Q")

# The first item of a reply. A result goes on with its content type and bytes, the others with a message.
RESULT, UNREADABLE, FAILED, EXHAUSTED = range(4)

Param = tuple[str, str]  # an XML Schema type, and the value as text


class Sheet(NamedTuple):
    digest: bytes
    engine: str  # "lxml" or "saxon"
    name: str
    files: dict[str, bytes]
    output: dict[str, str]  # the attributes of xsl:output

    @property
    def text_encoding(self) -> str | None:
        """For a result that is plain text, which a worker always sends as UTF-8."""
        return self.output.get("encoding") if self.output.get("method") == "text" else None

    @classmethod
    def of(cls, engine: str, name: str, files: dict[str, bytes], output: dict[str, str]) -> "Sheet":
        return cls(hashlib.sha256(repr((engine, name, files)).encode()).digest(), engine, name, files, output)


class Request(NamedTuple):
    digest: bytes
    new_sheet: tuple[Any, ...] | None
    raw: bytes | None  # without it the sheet is only compiled
    params: dict[str, Param]
    timeout: float
    max_size: int


def frame(*items: Any) -> bytes:
    payload = marshal.dumps(items)
    return LENGTH.pack(len(payload)) + payload


def take_frames(received: bytearray) -> list[tuple[Any, ...]]:
    """Remove every whole frame from the front of `received`."""
    frames, start = [], 0
    with memoryview(received) as view:
        while (opening := start + LENGTH.size) <= len(view):
            end = opening + LENGTH.unpack_from(view, start)[0]
            if end > len(view):
                break
            frames.append(marshal.loads(view[opening:end]))
            start = end
    del received[:start]
    return frames
