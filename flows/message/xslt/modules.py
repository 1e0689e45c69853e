"""A stylesheet with the stored files that it includes and imports."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lxml import etree

from flows.message.errors import MessageError, StylesheetError
from flows.message.stored_files import ReadFile, name_beside, read_stored, stored_parser
from flows.message.xslt.vocabulary import EXSLT_DEFINITIONS

XSL_NAMESPACE = "http://www.w3.org/1999/XSL/Transform"
XSL = f"{{{XSL_NAMESPACE}}}"
MAX_MODULES = 100

Element = Any  # lxml's stubs give attribute values as text or bytes; they are always text


@dataclass
class Module:
    name: str
    source: bytes
    root: Element
    entry_line: int | None  # the line of the main stylesheet that leads here; None for that one itself
    links: dict[Element, "Module"] = field(default_factory=dict)

    def error(self, message: str, line: int | None) -> StylesheetError:
        if self.entry_line is None:
            return StylesheetError(message, line or 1)
        return StylesheetError(f"{self.name}, line {line or 1}: {message}", self.entry_line)

    def walk(self) -> Iterator["Module"]:
        yield self
        for module in self.links.values():
            yield from module.walk()

    def declarations(self, tag: str) -> Iterator[Element]:
        """The top-level elements of one kind, in every module, from the lowest precedence to the highest."""
        for imported in self.root.iterchildren(XSL + "import"):
            yield from self.links[imported].declarations(tag)
        for element in self.root.iterchildren(XSL + "include", XSL + tag):
            if element in self.links:
                yield from self.links[element].declarations(tag)
            else:
                yield element


def load_modules(source: bytes, name: str, read_file: ReadFile) -> Module:
    count = 0

    def load(source: bytes, name: str, entry_line: int | None, ancestors: tuple[str, ...]) -> Module:
        nonlocal count
        module = _parse(source, name, entry_line)
        for link in module.root.iter(XSL + "include", XSL + "import"):
            construct = f"xsl:{etree.QName(link).localname}"
            count += 1
            try:
                target = name_beside(name, link.get("href", ""))
                if target in ancestors:
                    raise MessageError(f"{target} includes itself")
                if count > MAX_MODULES:
                    raise MessageError(f"a stylesheet may bring in at most {MAX_MODULES} others")
                content = read_stored(target, read_file)
            except MessageError as error:
                raise module.error(f"{construct}: {error}", link.sourceline) from error
            module.links[link] = load(content, target, entry_line or link.sourceline, (*ancestors, target))
        return module

    if not name:  # it came as a flow's text, whatever encoding its pasted declaration names
        source = re.sub(rb"\A(\s*)<\?xml [^>\n]*\?>", rb"\1", source)
    return load(source, name, None, (name,))


def _parse(source: bytes, name: str, entry_line: int | None) -> Module:
    module = Module(name, source, None, entry_line)
    try:
        module.root = etree.fromstring(source, stored_parser(lambda name: None))
    except etree.XMLSyntaxError as error:
        problem = error.msg.partition(", line ")[0]
        raise module.error(f"the stylesheet is not well-formed XML: {problem}", error.lineno) from error
    if version_of(module.root) is None:
        expected = f'<xsl:stylesheet version="1.0" xmlns:xsl="{XSL_NAMESPACE}">'
        raise module.error(f"a stylesheet begins with {expected}", module.root.sourceline)
    return module


def version_of(element: Element) -> str | None:
    if element.tag == XSL + "output":  # its version is that of the result
        return None
    version: str | None = element.get("version" if element.tag.startswith(XSL) else XSL + "version")
    return version


def is_data(element: Element) -> bool:
    """Whether this lies in a top-level element of the author's own, such as a lookup table."""
    line = [element, *element.iterancestors()]
    if len(line) < 2 or not line[-1].tag.startswith(XSL):
        return False
    return etree.QName(line[-2]).namespace not in (XSL_NAMESPACE, EXSLT_DEFINITIONS)
