"""Turns a file into the bodies of its messages. Whatever cannot be read raises MessageError."""

from collections.abc import Iterator
from functools import cache
from mimetypes import MimeTypes
from posixpath import splitext
from typing import BinaryIO

from connectors.files.offers import Watch
from flows.message import json
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.formats import BY_ENDING, BY_ROW, FORMATS
from flows.message.formats.base import ByRow
from flows.message.media import as_table, media_of

_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
# Python's own table, which is the same on every machine.
_known_types = cache(lambda: MimeTypes().types_map[True] | {key: each.endings[key] for key, each in BY_ENDING.items()})


def type_of(name: str) -> str:
    return _known_types().get(splitext(name)[1].lower(), "application/octet-stream")


def whole(raw: bytes, name: str, watch: Watch) -> bytes:
    body = Body.of_bytes(raw, type_of(name), watch.options)
    if not FORMATS[body.format].is_vague:
        body.value  # noqa: B018
    return raw


def rows(file: BinaryIO, name: str, watch: Watch) -> Iterator[tuple[int, bytes]]:
    """Each row as a JSON object, with its number."""
    options, content_type = watch.options, type_of(name)
    format = BY_ENDING.get(splitext(name)[1].lower()) or FORMATS[options.format_of(content_type)]
    format = format if isinstance(format, ByRow) else FORMATS[media_of(as_table(content_type)).format]
    if not isinstance(format, ByRow):
        *others, last = (each.title or each.name for each in BY_ROW)
        advice = "save it as .xlsx" if name.lower().endswith(_OTHER_WORKBOOKS) else "set the flow's `format`"
        known = f"{', '.join(others)} and {last}"
        raise MessageError(f"`each: row` reads {known}, and this name says none of them; {advice}")
    for number, row in format.stream(file, options, watch.max_size):
        body = row if isinstance(row, bytes) else json.encode(row)
        if len(body) > watch.max_size:
            raise MessageError(f"row {number}, as JSON, is larger than the flow's max_size of {watch.max_size} bytes")
        yield number, body
