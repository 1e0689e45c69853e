"""Turns a file into the bodies of its messages. Whatever cannot be read raises MessageError."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import cache
from mimetypes import MimeTypes
from posixpath import splitext
from typing import BinaryIO

from connectors.files.offers import Watch
from flows.message import charsets, csv, json
from flows.message.body import DEFAULT_OPTIONS, JSON, Body, ReadOptions
from flows.message.errors import MessageError
from flows.message.media import XLSX

MAX_LINE = 16 * 2**20
JSON_LINES = "application/x-ndjson"
_TYPES = {".xlsx": XLSX, ".xml": "application/xml", ".jsonl": JSON_LINES, ".ndjson": JSON_LINES}
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
# Python's own table, which is the same on every machine.
_known_types = cache(lambda: MimeTypes().types_map[True] | _TYPES)


def type_of(name: str) -> str:
    return _known_types().get(splitext(name)[1].lower(), "application/octet-stream")


def whole(raw: bytes, name: str, watch: Watch) -> bytes:
    body = Body.of_bytes(raw, type_of(name), watch.options)
    if body.format in ("json", "xml", "csv", "xlsx"):
        body.value  # noqa: B018
    return raw


def rows(file: BinaryIO, name: str, watch: Watch) -> Iterator[tuple[int, bytes]]:
    """Each row as a JSON object, with its number."""
    options, content_type = watch.options, type_of(name)
    format = "json" if content_type == JSON_LINES else options.format_of(content_type)
    found: Iterator[tuple[int, bytes]]
    if format == "json":
        if options.charset and charsets.is_utf_8(iter(lambda: file.read(2**20), b"")):
            options = DEFAULT_OPTIONS
        file.seek(0)
        found = _json_lines(_lines(file, options))
    elif format == "xlsx":
        table = Body.of_bytes(file.read(watch.max_size), XLSX, options).numbered_rows()
        found = ((number, json.encode(row)) for number, row in table)
    elif format == "csv" or content_type == "text/plain":
        found = ((number, json.encode(row)) for number, row in csv.stream(_lines(file, options), options.csv))
    else:
        advice = "save it as .xlsx" if name.lower().endswith(_OTHER_WORKBOOKS) else "set the flow's `format`"
        raise MessageError(f"`each: row` reads CSV, .xlsx and JSON Lines, and this name says none of them; {advice}")
    for number, body in found:
        if len(body) > watch.max_size:
            raise MessageError(f"row {number}, as JSON, is larger than the flow's max_size of {watch.max_size} bytes")
        yield number, body


def _lines(file: BinaryIO, options: ReadOptions) -> Iterator[str]:
    start = file.read(3)
    file.seek(0)
    if start.startswith(charsets.BYTE_ORDER_MARKS):
        codec = "utf-8-sig" if start == codecs.BOM_UTF8 else "utf-16"
    else:
        codec = charsets.lookup(options.charset).codec_info.name
    count = 0
    try:
        with io.TextIOWrapper(file, codec, newline="") as text:
            while line := text.readline(MAX_LINE + 1):
                count += 1
                if len(line) > MAX_LINE:
                    raise MessageError(f"line {count} is longer than {MAX_LINE:,} characters")
                if "\0" in line:
                    raise MessageError(
                        f"line {count} holds a zero byte: this is no text, or it needs `charset: utf-16`"
                    )
                yield line
    except UnicodeDecodeError as error:
        number = count + 1 + error.object.count(b"\n", 0, error.start)
        raise charsets.undecodable(error, f"on line {number}", options.charset) from error


def _json_lines(lines: Iterator[str]) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(lines, 1):
        if body := line.strip().encode():
            if not body.startswith(b"{") or body == b"{":
                raise MessageError(
                    f"line {number} is no JSON object; with `each: row` each line is one, "
                    "and a file that is one JSON value needs `each: file`"
                )
            try:
                Body.of_bytes(body, JSON).value  # noqa: B018
            except MessageError as error:
                told, placed = re.subn(r"\bline 1\b", f"line {number}", str(error), count=1)
                raise MessageError(told if placed else f"line {number}: {error}") from error
            yield number, body
