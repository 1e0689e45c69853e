"""Bytes to text and back. Nothing is guessed and nothing is replaced."""

import codecs
from collections.abc import Iterable

import webencodings

from flows.message.errors import MessageError

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def lookup(charset: str | None) -> webencodings.Encoding:
    encoding = webencodings.lookup(charset) if charset else webencodings.UTF8
    if encoding is None or encoding.name == "replacement":
        raise MessageError(f"the charset {charset!r} is not known; use a name such as utf-8 or windows-1252")
    return encoding


def decode(raw: bytes, charset: str | None = None) -> str:
    """A byte order mark wins over `charset`, and is dropped. The default is UTF-8."""
    try:
        text: str = webencodings.decode(raw, lookup(charset), errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise undecodable(error, f"on line {line}", charset) from error
    return text


def is_utf_8(chunks: Iterable[bytes]) -> bool:
    """Zero bytes are valid UTF-8, but in text they show that it is UTF-16."""
    try:
        return not any("\0" in text for text in codecs.iterdecode(chunks, "utf-8"))
    except UnicodeDecodeError:
        return False


def undecodable(error: UnicodeDecodeError, place: str, charset: str | None) -> MessageError:
    name = error.encoding if error.encoding.startswith("utf") else charset
    return MessageError(
        f"the byte 0x{error.object[error.start]:02X} {place} is not {name} text; "
        "name the right charset in the content type or in the flow's `charset`, such as windows-1252 for a Western "
        "European or American Excel"
    )


def encode(text: str, charset: str | None = None) -> bytes:
    try:
        raw: bytes = webencodings.encode(text, lookup(charset), errors="strict")
    except UnicodeEncodeError as error:
        raise MessageError(f"{text[error.start]!r} cannot be written in {charset or 'utf-8'}") from error
    # The name "utf-16" leaves the byte order open, so a reader needs the mark.
    return codecs.BOM_UTF16_LE + raw if charset and charset.lower() == "utf-16" else raw
