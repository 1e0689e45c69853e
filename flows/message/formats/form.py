"""URL-encoded forms and query strings."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote_plus, unquote_to_bytes

from flows.message import charsets
from flows.message.errors import MessageError
from flows.message.formats.base import Format, Found, Masks, Media, Options
from flows.message.text import text_of
from flows.message.values import Value, kind_of


class Form(Format):
    name, media_types = "form", ("application/x-www-form-urlencoded",)
    masking = "by name"
    is_vague = embeds_charset = True

    def read(self, raw: bytes, media: Media, options: Options) -> dict[str, Value]:
        if raw.lstrip().startswith((b"{", b"[", b"<")):
            # curl and many other clients call every body a form unless they are told otherwise.
            format = "xml" if raw.lstrip().startswith(b"<") else "json"
            raise MessageError(
                f"the content type says that this is a form, but it looks like {format.upper()}; "
                f"send `Content-Type: application/{format}` or set `format: {format}` in the flow"
            )
        fields = (field.partition(b"=") for field in raw.rstrip(b"\r\n").replace(b"+", b" ").split(b"&") if field)
        return gather(_field(name, value, media.charset) for name, _, value in fields)

    def write(self, value: Value, media: Media, options: Options) -> bytes:
        def quote(text: str) -> str:
            return quote_plus(charsets.encode(text, media.charset))

        fields = (f"{quote(name)}={quote(text_of(item, f'the field {name!r}'))}" for name, item in spread(value))
        return "&".join(fields).encode()

    def find_masked(self, data: bytes, masks: Masks, options: Options) -> Iterator[Found]:
        """Here only `&` ends a value."""
        for field in re.finditer(rb"([^&=]*+)=?([^&]*+)", data):
            if field[2] and masks(field[1]):
                yield Found(*field.span(2), list(map(unquote_to_bytes, {field[2], field[2].replace(b"+", b" ")})))


def _field(name: bytes, value: bytes, charset: str | None) -> tuple[str, str]:
    """A saved form may begin with a byte order mark. A value has one only in UTF-16, whose byte order is open."""
    is_marked = (charset or "").lower() == "utf-16"
    return charsets.decode(unquote_to_bytes(name), charset), charsets.decode(
        unquote_to_bytes(value), charset, is_marked
    )


def gather(fields: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """An object in which a repeated field is a list."""
    by_name: dict[str, list[Value]] = {}
    for name, value in fields:
        by_name.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in by_name.items()}


def spread(value: Value) -> Iterator[tuple[str, Value]]:
    """The fields of an object, a list as a repeated field."""
    if not isinstance(value, dict):
        raise MessageError(f"a form is written from an object; found {kind_of(value)}")
    for name, item in value.items():
        for each in item if isinstance(item, list) else (item,):
            yield name, each
