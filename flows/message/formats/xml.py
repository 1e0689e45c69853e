"""XML as a body. In writing, keys are elements, `@name` an attribute, `#text` the text, and a list repeats."""

from flows.message import xml
from flows.message.errors import MessageError
from flows.message.formats.base import Format, Media, Options
from flows.message.text import text_of
from flows.message.values import MAX_DEPTH, TOO_DEEP, Value, kind_of
from flows.message.xml import Nodes


class Xml(Format):
    name, default_type = "xml", "application/xml"
    media_types, endings = (default_type, "text/xml", "*+xml"), {".xml": default_type}
    masking = "by name"
    embeds_charset = True

    def read(self, raw: bytes, media: Media, options: Options) -> Nodes:
        document = xml.parse(raw, media.charset)
        if options.soap_fields:
            document.lift(options.soap_fields)
        return document

    def write(self, value: Value, media: Media, options: Options) -> str:
        declaration = f'<?xml version="1.0" encoding="{media.charset or "UTF-8"}"?>'
        if isinstance(value, Nodes):
            return declaration + xml.serialize(value.element)
        if not isinstance(value, dict) or len(value) != 1:
            found = f"an object with {len(value)} keys" if isinstance(value, dict) else kind_of(value)
            raise MessageError(f"XML is written from an object with one key, the root element; found {found}")
        ((name, content),) = value.items()
        if isinstance(content, list):
            raise MessageError(f"XML has one root element, so {name!r} cannot be a list; put it inside an object")
        writer = _Writer()
        writer.element(name, content, 1)
        text = "".join(writer.pieces)
        if writer.needs_proof:
            xml.parse(text)
        return declaration + text


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.names: set[str] = set()
        self.needs_proof = False

    def check(self, name: str) -> str:
        if name not in self.names:
            if not all(map(xml.NAME.fullmatch, name.split(":", 1))):
                raise MessageError(f"{name!r} cannot be the name of an XML element or attribute")
            # Only a parser knows whether a prefix is declared, and which letters XML allows.
            self.needs_proof |= ":" in name or not name.isascii()
            self.names.add(name)
        return name

    def element(self, name: str, content: Value, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise MessageError(f"the value {TOO_DEEP}")
        self.check(name)
        if isinstance(content, dict):
            self.container(name, content, depth)
        else:
            self.pieces.append(f"<{name}>{_content(content, name)}</{name}>")

    def container(self, name: str, content: dict[str, Value], depth: int) -> None:
        attributes = "".join(
            f' {self.check(key[1:])}="{xml.escape(text_of(item, key))}"'
            for key, item in content.items()
            if key.startswith("@") and item is not None
        )
        self.pieces.append(f"<{name}{attributes}>")
        for key, item in content.items():
            if key == "#text":
                self.pieces.append(_content(item, name))
            elif not key.startswith("@"):
                for each in item if isinstance(item, list) else (item,):
                    self.element(key, each, depth + 1)
        self.pieces.append(f"</{name}>")


def _content(value: Value, name: str) -> str:
    if isinstance(value, Nodes) and value.is_tree:
        return value.serialized()
    return xml.escape(text_of(value, f"the text of <{name}>"))
