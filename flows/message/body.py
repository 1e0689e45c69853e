"""A message: its bytes and its value, each made from the other only when it is asked for."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flows.message import charsets, csv, forms, json, multipart, xml, xml_writer
from flows.message.csv import CsvOptions
from flows.message.media import media_of
from flows.message.text import text_of
from flows.message.values import Value

JSON = "application/json"
_UNREAD: Any = object()


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How a flow reads a body whose content type does not say."""

    format: str | None = None
    charset: str | None = None
    csv: CsvOptions | None = None
    soap_fields: tuple[str, ...] = ()  # the top of a JSON Schema, which paths reach without naming the operation

    def format_of(self, content_type: str) -> str:
        named = media_of(content_type).format
        # "A form" is what many clients say of any body, so it settles nothing.
        if self.format in ("text", "bytes") or named in ("text", "bytes", "form"):
            return self.format or named
        return named

    def charset_of(self, raw: bytes, content_type: str) -> str | None:
        media = media_of(content_type)
        named = media.charset or xml.declared_charset(raw)
        if named or self.charset is None:
            return named
        # JSON is UTF-8 by its standard (RFC 8259), so the flow's charset is only for JSON that cannot be.
        is_json = "json" in (media.format, self.format_of(content_type))
        return None if is_json and charsets.is_utf_8([raw]) else self.charset


DEFAULT_OPTIONS = ReadOptions()


class Body:
    __slots__ = ("_raw", "_value", "content_type", "options")

    def __init__(self, raw: bytes | None, value: Value, content_type: str, options: ReadOptions) -> None:
        self._raw = raw
        self._value = value
        self.content_type = content_type
        self.options = options

    @staticmethod
    def of_bytes(raw: bytes, content_type: str, options: ReadOptions = DEFAULT_OPTIONS) -> "Body":
        return Body(raw, _UNREAD, content_type, options)

    @staticmethod
    def of_value(value: Value, content_type: str | None = None, options: ReadOptions = DEFAULT_OPTIONS) -> "Body":
        """Without a content type it is JSON, except that bytes stay bytes and a tree of XML stays XML."""
        if options.format or options.charset:
            options = ReadOptions(csv=options.csv)  # the other two describe what comes in
        if isinstance(value, bytes):
            return Body(value, _UNREAD, content_type or "application/octet-stream", options)
        if content_type is None:
            content_type = "application/xml" if isinstance(value, xml.Nodes) and value.is_tree else JSON
        elif content_type != JSON:
            media = media_of(content_type)
            if media.format == "multipart":
                raw, boundary = multipart.write(value, lambda content, kind: Body.of_value(content, kind).raw)
                return Body(raw, value, f"{media.name}; boundary={boundary}", options)
            if isinstance(value, str) and media.format in ("xml", "csv", "form"):
                return Body(charsets.encode(value, media.charset), _UNREAD, content_type, options)
        return Body(None, value, content_type, options)

    @property
    def format(self) -> str:
        return self.options.format_of(self.content_type)

    @property
    def raw(self) -> bytes:
        if self._raw is None:
            self._raw = json.encode(self._value) if self.content_type == JSON else self._write()
        return self._raw

    @property
    def value(self) -> Value:
        if self._value is _UNREAD:
            plain_json = self.content_type == JSON and self.options is DEFAULT_OPTIONS
            self._value = None if not self._raw else json.decode(self._raw) if plain_json else self._read(self._raw)
        return self._value

    @property
    def text(self) -> str:
        return charsets.decode(self.raw, self.options.charset_of(self.raw, self.content_type))

    def numbered_rows(self) -> Iterator[tuple[int, dict[str, Value]]]:
        """The rows of a table, each with the number that a spreadsheet shows."""
        if self.format == "csv":
            return csv.stream(io.StringIO(self.text, newline=""), self.options.csv)
        from flows.message import workbooks  # only an installation that meets one loads its library

        return workbooks.stream(self.raw, self.options.csv or CsvOptions())

    def _read(self, raw: bytes) -> Value:
        charset = self.options.charset_of(raw, self.content_type)
        match self.format:
            case "json":
                return json.decode(raw if charset in (None, "utf-8", "UTF-8") else self.text)
            case "xml":
                document = xml.parse(raw, charset)
                if self.options.soap_fields:
                    document.lift(self.options.soap_fields)
                return document
            case "csv" | "xlsx":
                return [row for _, row in self.numbered_rows()]
            case "form":
                return forms.read(raw, charset)
            case "multipart":
                return multipart.read(raw, media_of(self.content_type).boundary, charset)
            case "text":
                return self.text
        return raw

    def _write(self) -> bytes:
        media = media_of(self.content_type)
        match media.format:
            case "json":
                raw = json.encode(self._value)
                return charsets.encode(raw.decode(), media.charset) if media.charset else raw
            case "form":
                return forms.write(self._value, media.charset)
            case "xml":
                text = f'<?xml version="1.0" encoding="{media.charset or "UTF-8"}"?>{xml_writer.write(self._value)}'
            case "csv":
                separator = "\t" if media.name == "text/tab-separated-values" else ","
                text = csv.write(self._value, separator=separator)
            case _:
                text = text_of(self._value, f"a body of the type {media.name}")
        return charsets.encode(text, media.charset)
