"""Masks one journal row: first it learns from every part of the row, then it rewrites each part."""

import binascii
import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from flows.message import charsets
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.formats import FORMATS, csv, multipart
from flows.message.formats.base import Found, Masks
from flows.message.masking import named
from flows.message.masking.escapes import Span, to_bytes, unescape, value_views, views
from flows.message.masking.known import LONGEST_MATCHED, KnownValues, known_values
from flows.message.masking.rules import HIDDEN_WHOLE, MaskRules
from flows.message.masking.spans import MASK, blank, merged, replace, replace_in_json
from flows.message.media import media_of
from flows.message.text import text_of
from flows.message.values import Value
from flows.message.xml import Leaf, Nodes, serialize

Pairs = Iterable[tuple[str, str]]

# In these a byte below 128 may be half of a character, so they are scanned as UTF-8 and written back.
_WIDE = ("utf-16", "shift_jis", "cp932", "big5", "gb", "iso2022", "cp949", "euc_kr")
_NESTED_PARTS = 4
_ANY_TEXT = "text/x-not-a-body; charset=utf-8"  # a URL, a header or a value
_SHORT_TEXT, _SMALL_BODY, _SURVEYED_BODIES = 256, 16 * 1024, 16
_LOOKS_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[{\[](?![\s{\[]*+')").match


class _Scan(NamedTuple):
    """`data` is the body, or its UTF-8 form if it was in the `wide` charset. `spans` lie under masked names.

    A `surveyed` one is among the masker's quiet bodies.
    """

    data: bytes
    wide: str | None
    spans: list[Span]
    surveyed: bool = False


class Masker:
    def __init__(self, rules: MaskRules) -> None:
        self.rules = rules
        self.changed = False
        self._values: set[bytes] = set()
        self._codecs = rules.codecs
        self._known: KnownValues | None = None
        self._scans: dict[tuple[bytes, str], _Scan] = {}
        # What has no sign of a name or a secret. One search tells whether any of it holds a learned value.
        self._quiet_texts: set[str] = set()
        self._quiet_bodies: list[bytes] = []
        self._clear: bool | None = None

    def learn_secret(self, text: str) -> None:
        self._learn(to_bytes(text))

    def learn_url(self, url: str) -> None:
        """Also for any other text."""
        if len(url) <= _SHORT_TEXT and self.rules.quiet_text(url):
            self._quiet_texts.add(url)
            self._clear = None
        else:
            self._scan(to_bytes(url), _ANY_TEXT)

    def learn_body(self, raw: bytes, content_type: str) -> None:
        self._scan(raw, content_type)

    def learn_headers(self, pairs: Pairs) -> None:
        for name, value in pairs:
            if self.rules.masks(name):
                self.learn_secret(value)
                for piece in _credentials_in(name.lower(), to_bytes(value)):
                    self._learn(piece)
            else:
                self.learn_url(value)

    def learn_value(self, value: Value, masked: bool = False) -> None:
        """Learns what a value holds under masked names; with `masked`, all of it."""
        if isinstance(value, dict):
            for key, item in value.items():
                self.learn_value(item, masked or self.rules.masks(key))
        elif isinstance(value, list):
            for item in value:
                self.learn_value(item, masked)
        elif isinstance(value, Nodes):
            self.learn_url(f"<secret>{value.serialized()}</secret>" if masked else _as_xml(value))
        elif masked:
            self._learn(value if isinstance(value, bytes) else to_bytes(text_of(value, "")))
        elif isinstance(value, str):
            self.learn_url(value)
        elif isinstance(value, bytes):
            self._scan(value, "")

    def body(self, raw: bytes, content_type: str) -> bytes:
        data, wide, spans, surveyed = self._scan(raw, content_type)
        if surveyed and self._quiet_is_clear():
            return raw
        spans = merged([*spans, *self._known_spans(data)])
        if not spans:
            return raw
        self.changed = True
        is_json = _LOOKS_LIKE_JSON(data) and (b'":' in data or self.rules.format_of(content_type).is_json)
        masked = replace_in_json(data, spans) if is_json else replace(data, spans)
        return masked.decode(errors="replace").encode(wide, "replace") if wide else masked

    def beginning(self, raw: bytes, content_type: str, length: int) -> bytes:
        """The first bytes of the masked body. If nothing near them is hidden or escaped, the rest is not searched."""
        near = raw[: length + 2 * LONGEST_MATCHED]
        if len(near) < len(raw):
            _, wide, spans, _ = self._scan(raw, content_type)
            if not (wide or spans or unescape(near) != near or any(self._known_spans(near))):
                return raw[:length]
        return self.body(raw, content_type)[:length]

    def surely_absent(self, data: bytes) -> bool:
        """True only if no learned value is in `data`, whatever its charsets. False may be a false alarm."""
        if not all(map(bytes.isascii, self._values)) or unescape(data) != data:
            return False
        return not any(self._learned().may_be_in(view.data) for view in value_views(data))

    def without_secrets(self, raw: bytes) -> bytes:
        """Masks the known values only, whatever names the body has."""
        spans = merged(list(self._known_spans(raw)))
        return (replace_in_json if _LOOKS_LIKE_JSON(raw) else replace)(raw, spans) if spans else raw

    def text(self, text: str) -> str:
        if text in self._quiet_texts and self._quiet_is_clear():
            return text
        raw = to_bytes(text)
        masked = self.body(raw, _ANY_TEXT)
        return text if masked is raw else masked.decode(errors="replace")

    def headers(self, pairs: Pairs) -> list[tuple[str, str]]:
        return [(name, self._hide(value) if self.rules.masks(name) else self.text(value)) for name, value in pairs]

    def value(self, value: Value) -> Value:
        """XML nodes that hold something masked come back as text."""
        if isinstance(value, dict):
            masks = self.rules.masks
            return {self.text(key): self._hide(item) if masks(key) else self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, bytes):
            return self.body(value, "")
        text = _as_xml(value) if isinstance(value, Nodes) else text_of(value, "")
        masked = self.text(text)
        return value if masked is text else masked

    def _hide(self, value: Value) -> Value:
        if value is None or value == "":
            return value
        self.changed = True
        return MASK

    def _learn(self, value: bytes) -> None:
        if value not in self._values:
            self._values.add(value)
            self._known = self._clear = None

    def _learned(self) -> KnownValues:
        if self._known is None:
            self._known = known_values(frozenset(self._values), self._codecs)
        return self._known

    def _quiet_is_clear(self) -> bool:
        if self._clear is None:
            together = b"\n".join([to_bytes("\n".join(self._quiet_texts)), *self._quiet_bodies])
            self._clear = not any(self._learned().may_be_in(view.data) for view in value_views(together))
        return self._clear

    def _known_spans(self, data: bytes) -> Iterator[Span]:
        searches = [known for known in (self._learned(), self.rules.known) if known]
        for view in value_views(data) if searches else ():
            for known in searches:
                yield from (view.locate(*span) for span in known.find(view.data))

    def _scan(self, raw: bytes, content_type: str, depth: int = 0) -> _Scan:
        scan = self._scans.get((raw, content_type))
        if scan is not None:
            return scan
        format = self.rules.format_of(content_type)
        for hidden, start, sign in HIDDEN_WHOLE:
            if raw.startswith(start) and sign in raw:
                scan = self._scans[raw, content_type] = _Scan(raw, None, [(0, len(raw))])
                if format is hidden:
                    with suppress(MessageError):
                        self.learn_value(Body.of_bytes(raw, content_type, self.rules.options).value)
                return scan
        codec = _codec(raw, self.rules.options.charset_of(raw, content_type))
        wide = codec if codec.startswith(_WIDE) else None
        data = raw.decode(wide, "replace").encode() if wide else raw
        if codec not in self._codecs:
            self._codecs = self._codecs | {codec}
            self._values.update(secret for secret in self.rules.secrets if not secret.isascii())
            self._known = self._clear = None
        if format.masking == "by place" or not self.rules.quiet(data):
            scan = _Scan(data, wide, self._named_spans(data, content_type, "utf-8" if wide else codec, depth))
        else:
            scan = _Scan(data, wide, [], len(data) <= _SMALL_BODY and len(self._scans) < _SURVEYED_BODIES)
            if scan.surveyed:
                self._quiet_bodies.append(data)
                self._clear = None
        self._scans[raw, content_type] = scan
        return scan

    def _named_spans(self, data: bytes, content_type: str, codec: str, depth: int) -> list[Span]:
        masks = self.rules.masks_spelled(codec)

        def take(found: Iterable[Found], data: bytes) -> tuple[list[Span], bytes]:
            """Learns the values, and blanks them so that no later scanner misreads what they hold."""
            taken = []
            for start, end, values in found:
                if data[start:end].strip(b"*"):
                    taken.append((start, end))
                    for value in values:
                        self._learn(value)
                        if codec != "utf-8":
                            self._learn(value.decode(codec, "replace").encode())
            return taken, blank(data, taken)

        spans, data = take(self._by_format(data, content_type, masks, depth), data)
        for view in views(data):
            for scanner in named.scanners_for(view.data):
                taken, view.data = take(scanner(view.data, masks), view.data)
                spans += [view.locate(*span) for span in taken]
        return spans

    def _by_format(self, data: bytes, content_type: str, masks: Masks, depth: int) -> Iterator[Found]:
        """Whatever its content type says, a body may be multipart or a table."""
        options, media = self.rules.options, media_of(content_type)
        format, labelled = self.rules.format_of(content_type), FORMATS[media.format]
        first_line = multipart.FIRST_BOUNDARY.match(data)
        boundary = first_line[1] if first_line else to_bytes(media.boundary or "")
        if boundary and depth < _NESTED_PARTS:
            yield from self._parts(data, boundary, masks, depth)
            return
        if format.masking == "by place" and content_type == _ANY_TEXT:
            format = labelled
        is_csv, is_markup = type(format) is csv.Csv, data.lstrip().startswith((b"{", b"[", b"<"))
        for each in {format, labelled}:
            # A vague type is believed unless the body looks like JSON or XML, even if the flow reads it otherwise.
            if (is_csv or not is_markup) if each.is_vague else each is format:
                yield from each.find_masked(data, masks, options)
        if not (is_csv or is_markup):
            yield from csv.masked_cells(data, masks, options, labelled=False)

    def _parts(self, data: bytes, boundary: bytes, masks: Masks, depth: int) -> Iterator[Found]:
        for start, end, name, content_type in multipart.parts_to_mask(data, boundary):
            scan = self._scan(data[start:end], content_type, depth + 1)
            if name is not None and masks(name):
                codec = "utf-8" if scan.wide else _codec(scan.data, media_of(content_type).charset)
                yield Found(start, end, [scan.data, scan.data.decode(codec, "replace").encode()])
            elif not scan.wide:
                yield from (Found(start + first, start + last) for first, last in scan.spans)
            elif not self.rules.quiet(scan.data):
                yield Found(start, end)


def _codec(raw: bytes, charset: str | None) -> str:
    if raw.startswith(codecs.BOM_UTF16_LE) or (raw[1:4:2] == b"\0\0" and all(raw[0:4:2])):
        return "utf-16-le"
    if raw.startswith(codecs.BOM_UTF16_BE) or (raw[0:4:2] == b"\0\0" and all(raw[1:4:2])):
        return "utf-16-be"
    codec = _codec_named(charset)
    return "utf-8" if codec.startswith("utf-16") and b"\0" not in raw else codec


@lru_cache(maxsize=64)
def _codec_named(charset: str | None) -> str:
    try:
        return codecs.lookup(charsets.lookup(charset).codec_info.name).name
    except (MessageError, LookupError):
        return "utf-8"


def _as_xml(nodes: Nodes) -> str:
    """An attribute keeps its name, so that the name can be judged."""
    return " ".join(
        f'{node.name[1:]}="{serialize(node)}"' if isinstance(node, Leaf) and node.name[0] == "@" else serialize(node)
        for node in nodes.nodes
    )


def _credentials_in(name: str, value: bytes) -> Iterator[bytes]:
    if name.endswith("cookie"):
        for cookie in value.split(b";")[: 1 if name == "set-cookie" else None]:
            yield cookie.partition(b"=")[2].strip(b'" ')
        return
    scheme, _, credential = value.partition(b" ")
    yield credential
    if scheme.lower() == b"basic":
        try:
            user, _, password = binascii.a2b_base64(credential + b"==").partition(b":")
        except binascii.Error:
            return
        yield password or user
