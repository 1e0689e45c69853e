"""Text and bytes: bodies without a structure."""

from flows.message import charsets
from flows.message.formats.base import Format, Media, Options


class Text(Format):
    name, media_types, default_type = "text", ("text/*",), "text/plain"
    masking = "by name"
    is_vague = is_plain = True

    def read(self, raw: bytes, media: Media, options: Options) -> str:
        return charsets.decode(raw, media.charset)


class Bytes(Format):
    name, media_types = "bytes", ()  # it has every type that no other format has
    masking = "by name"
    is_vague = is_plain = True

    def read(self, raw: bytes, media: Media, options: Options) -> bytes:
        return raw
