"""Bytes to text and back. Nothing is guessed and nothing is replaced."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import webencodings

from flows.message.errors import MessageError

MAX_LINE = 16 * 2**20
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def lookup(charset: str | None) -> webencodings.Encoding:
    encoding = webencodings.lookup(charset) if charset else webencodings.UTF8
    if encoding is None or encoding.name == "replacement":
        raise MessageError(f"the charset {charset!r} is not known; use a name such as utf-8 or windows-1252")
    return encoding


def decode(raw: bytes, charset: str | None = None, whole: bool = True) -> str:
    """The default is UTF-8. In a `whole` document a byte order mark wins over `charset`, and is dropped."""
    encoding = lookup(charset)
    try:
        text: str = (webencodings.decode(raw, encoding, "strict") if whole else encoding.codec_info.decode(raw))[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _undecodable(error, f"on line {line}", charset) from error
    return text


def lines(file: BinaryIO, charset: str | None) -> Iterator[str]:
    """The lines of a file with their ends, in constant memory."""
    start = file.read(3)
    file.seek(0)
    if start.startswith(BYTE_ORDER_MARKS):
        codec = "utf-8-sig" if start == codecs.BOM_UTF8 else "utf-16"
    else:
        codec = lookup(charset).codec_info.name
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
        raise _undecodable(error, f"on line {number}", charset) from error


def is_utf_8(chunks: Iterable[bytes]) -> bool:
    """Zero bytes are valid UTF-8, but in text they show that it is UTF-16."""
    try:
        return not any("\0" in text for text in codecs.iterdecode(chunks, "utf-8"))
    except UnicodeDecodeError:
        return False


def _undecodable(error: UnicodeDecodeError, place: str, charset: str | None) -> MessageError:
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
