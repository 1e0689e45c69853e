"""Multipart forms. A file is `{filename, content_type, content}`; any other field is text."""

import re
from collections.abc import Callable, Iterator
from hashlib import sha256

from multipart import MultipartError, MultipartSegment, PushMultipartParser, content_disposition_quote

from flows.message import charsets
from flows.message.errors import MessageError
from flows.message.formats.base import Format, Media, Options
from flows.message.formats.form import gather, spread
from flows.message.text import text_of
from flows.message.values import Value

MAX_PARTS = 10_000
_FILE_KEYS = {"filename", "content_type", "content"}
_PART_HEAD = re.compile(rb"[ \t]*\r?\n((?:[^\r\n]++\r?\n)*+)\r?\n")
_PART_NAME = re.compile(rb"""[;\s]name\*?\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^;\r\n]*))""", re.IGNORECASE)
_PART_TYPE = re.compile(rb"^content-type:([^\r\n]*)", re.IGNORECASE | re.MULTILINE)
FIRST_BOUNDARY = re.compile(rb"\s*--([^\r\n]{1,70})\r?\ncontent-", re.IGNORECASE)


class Multipart(Format):
    name, media_types = "multipart", ("multipart/form-data",)
    masking = "by name"  # and each part as a body of its own, with `parts_to_mask`
    is_nameable = False  # only its content type gives the boundary

    def read(self, raw: bytes, media: Media, options: Options) -> dict[str, Value]:
        parts = _parts(raw, media.boundary)
        return gather((part.name or "", _value(part, content, media.charset)) for part, content in parts)

    def write_parts(self, value: Value, encode: Callable[[Value, str], bytes]) -> tuple[bytes, str]:
        """The body and its boundary. `encode` writes a file's content in its content type."""
        parts = [_part(name, item, encode) for name, item in spread(value)]
        # No content can hold its own digest, and a retry sends the same bytes.
        boundary = sha256(b"".join(parts)).hexdigest()[:40]
        line = f"--{boundary}".encode()
        return b"".join(b"%s\r\n%s\r\n" % (line, part) for part in parts) + line + b"--\r\n", boundary


def _parts(raw: bytes, boundary: str | None) -> Iterator[tuple[MultipartSegment, bytes]]:
    if not boundary:
        raise MessageError("the content type of a multipart body must name its boundary")
    chunks: list[bytes | bytearray] = []
    try:
        with PushMultipartParser(boundary, len(raw), max_segment_count=MAX_PARTS) as parser:
            for event in parser.parse(raw):
                if isinstance(event, MultipartSegment):
                    part, chunks = event, []
                elif event is None:
                    yield part, b"".join(chunks)
                else:
                    chunks.append(event)
    except MultipartError as error:
        raise MessageError(f"not a valid multipart body: {error}") from error


def _value(part: MultipartSegment, content: bytes, charset: str | None) -> Value:
    if part.filename is not None:
        content_type = part.header("Content-Type", "application/octet-stream")
        return {"filename": part.filename, "content_type": content_type, "content": content}
    try:
        return charsets.decode(content, part.charset or charset)
    except MessageError as error:
        raise MessageError(f"in the field {part.name!r}, {error}") from error


def _part(name: str, item: Value, encode: Callable[[Value, str], bytes]) -> bytes:
    head = f"Content-Disposition: form-data; name={content_disposition_quote(name)}"
    if isinstance(item, dict) and "content" in item and item.keys() <= _FILE_KEYS:
        if item.get("filename") is not None:
            head += f"; filename={content_disposition_quote(text_of(item['filename'], 'a file name'))}"
        content_type = text_of(item.get("content_type"), "a content type") or "application/octet-stream"
        if not content_type.isprintable():
            raise MessageError(f"the content type of the field {name!r} holds a line break or a control character")
        head += f"\r\nContent-Type: {content_type}"
        content = item["content"]
        raw = charsets.encode(content) if isinstance(content, str) else encode(content, content_type)
    else:
        raw = item if isinstance(item, bytes) else charsets.encode(text_of(item, f"the field {name!r}"))
    return charsets.encode(head) + b"\r\n\r\n" + raw


def parts_to_mask(data: bytes, boundary: bytes) -> Iterator[tuple[int, int, bytes | None, str]]:
    """The span, name and content type of each part, also in a body that cannot be read."""
    marks = list(re.finditer(rb"(?:\A|\r?\n)--" + re.escape(boundary), data))
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(data)], strict=False):
        if head := _PART_HEAD.match(data, mark.end(), end):
            name, kind = _PART_NAME.search(head[1]), _PART_TYPE.search(head[1])
            content_type = kind[1].strip().decode("latin-1") if kind else ""
            yield head.end(), end, (name[1] or name[2] or b"") if name else None, content_type
