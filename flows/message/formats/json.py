"""JSON as a body. By row it is JSON Lines: an object on each line."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from flows.message import charsets, json
from flows.message.errors import MessageError
from flows.message.formats.base import ByRow, Media, Options
from flows.message.values import Value


class Json(ByRow):
    name, title, default_type = "json", "JSON Lines", "application/json"
    media_types = (default_type, "text/json", "*+json")
    endings = {".json": default_type, ".jsonl": "application/x-ndjson", ".ndjson": "application/x-ndjson"}
    masking = "by name"
    is_json = True

    def read(self, raw: bytes, media: Media, options: Options) -> Value:
        return json.decode(raw if media.charset in (None, "utf-8", "UTF-8") else charsets.decode(raw, media.charset))

    def write(self, value: Value, media: Media, options: Options) -> str | bytes:
        return json.encode(value).decode() if media.charset else json.encode(value)

    def stream(self, file: BinaryIO, options: Options, max_size: int) -> Iterator[tuple[int, bytes]]:
        is_utf_8 = options.charset and charsets.is_utf_8(iter(lambda: file.read(2**20), b""))
        file.seek(0)
        for number, line in enumerate(charsets.lines(file, None if is_utf_8 else options.charset), 1):
            if body := line.strip().encode():
                if not body.startswith(b"{") or body == b"{":
                    raise MessageError(
                        f"line {number} is no JSON object; with `each: row` each line is one, "
                        "and a file that is one JSON value needs `each: file`"
                    )
                try:
                    json.decode(body)
                except MessageError as error:
                    told, placed = re.subn(r"\bline 1\b", f"line {number}", str(error), count=1)
                    raise MessageError(told if placed else f"line {number}: {error}") from error
                yield number, body
