"""A message: its bytes and its value, each made from the other only when it is asked for."""

from typing import Any

from flows.message import charsets, json, xml
from flows.message.formats import FORMATS
from flows.message.formats.base import Options, Table
from flows.message.formats.multipart import Multipart
from flows.message.media import media_of
from flows.message.tables import Rows
from flows.message.values import Value

JSON = "application/json"
_UNREAD: Any = object()


class ReadOptions(Options):
    """How a flow reads a body whose content type does not say."""

    __slots__ = ()

    def format_of(self, content_type: str) -> str:
        named = media_of(content_type).format
        return self.format if self.format and (FORMATS[named].is_vague or FORMATS[self.format].is_plain) else named

    def charset_of(self, raw: bytes, content_type: str) -> str | None:
        media = media_of(content_type)
        named = media.charset or xml.declared_charset(raw)
        if named or self.charset is None:
            return named
        # JSON is UTF-8 by its standard (RFC 8259), so the flow's charset is only for JSON that cannot be.
        is_json = FORMATS[media.format].is_json or FORMATS[self.format_of(content_type)].is_json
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
            format = FORMATS[media.format]
            if type(format) is Multipart:
                raw, boundary = format.write_parts(value, lambda content, kind: Body.of_value(content, kind).raw)
                return Body(raw, value, f"{media.name}; boundary={boundary}", options)
            if isinstance(value, str) and format.is_written and format.gives_text:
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

    def numbered_rows(self) -> Rows:
        """The rows of a table, each with the number that a spreadsheet shows."""
        format = FORMATS[self.format]
        assert isinstance(format, Table)
        return format.rows(self.raw, self.options.charset_of(self.raw, self.content_type), self.options)

    def _read(self, raw: bytes) -> Value:
        media, charset = media_of(self.content_type), self.options.charset_of(raw, self.content_type)
        media = media if charset == media.charset else media._replace(charset=charset)
        return FORMATS[self.options.format_of(self.content_type)].read(raw, media, self.options)

    def _write(self) -> bytes:
        media = media_of(self.content_type)
        written = FORMATS[media.format].write(self._value, media, self.options)
        return written if isinstance(written, bytes) else charsets.encode(written, media.charset)
