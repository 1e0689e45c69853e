"""XML Schema, on lxml."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

from lxml import etree

from flows.message import xml
from flows.message.body import JSON, Body
from flows.message.errors import MessageError
from flows.message.schemas.coercion import Coercion, XmlReading
from flows.message.schemas.failures import MAX_ECHO, MAX_FAILURES, SchemaError, path_text
from flows.message.schemas.schema import HEAVY_BYTES, Schema
from flows.message.schemas.shapes import Shape
from flows.message.schemas.xsd_shapes import XS, XsdShapes
from flows.message.stored_files import ReadFile, address_of, name_beside, name_of, read_stored, stored_parser
from flows.message.tables import CsvOptions

_CHUNK = 8 << 10
_NAMESPACE = re.compile(r"(?<=[' ])\{[^{}' ]*\}(?=[^\W\d])")
_VALUE = re.compile(r"(?<!Element )(?<!attribute )(?<= )'(.*)'(?= (?:is|has|must|does) )", re.S)


class XsdSchema(Schema):
    def __init__(self, name: str, read_file: ReadFile) -> None:
        self._name = name
        self._files: dict[str, bytes] = {}
        self._roots: list[Any] = []
        self._load(name, read_file)
        self._spare = [self._compile()]

    def _load(self, name: str, read_file: ReadFile) -> None:
        """libxml2 skips an import that it cannot read, so each is looked for here."""
        self._files[name] = read_stored(name, read_file)
        root = self._parse(name)
        self._roots.append(root)
        for link in root.iterchildren(XS + "import", XS + "include", XS + "redefine"):
            if location := link.get("schemaLocation"):
                try:
                    if (target := name_beside(name, location)) not in self._files:
                        self._load(target, read_file)
                except MessageError as error:
                    raise MessageError(f"{name}, line {link.sourceline}: {error}") from error

    def _parse(self, name: str) -> Any:
        try:
            return etree.fromstring(self._files[name], stored_parser(self._files.get), base_url=address_of(name))
        except etree.XMLSyntaxError as error:
            raise MessageError(f"{name} is not valid XML: {error.msg}") from error

    def _compile(self) -> Any:
        try:
            return etree.XMLSchema(self._parse(self._name))
        except etree.XMLSchemaParseError as error:
            entries: Any = error.error_log
            first = next(iter(entries.filter_from_errors()), None)
            if first is None or first.line <= 0:
                raise MessageError(f"{self._name} is not an XML Schema: {name_of(str(error))}") from error
            raise MessageError(f"{name_of(first.filename)}, line {first.line}: {_tidy(first.message)}") from error

    @contextmanager
    def _validator(self) -> Iterator[Any]:
        """A validator keeps its errors on itself, so threads that check at the same time need one each."""
        try:
            validator = self._spare.pop()
        except IndexError:
            validator = self._compile()
        try:
            yield validator
        finally:
            self._spare.append(validator)

    @cached_property
    def shape(self) -> Shape:
        return XsdShapes(self._roots).of_document()

    def check(self, body: Body, coerce: bool = False, csv: CsvOptions | None = None) -> Body:
        element = self.subject(_element_of(body))
        with self._validator() as validator:
            checked = _start_with_few_errors(element, validator) if len(body.raw) > HEAVY_BYTES else element
            if not validator(checked):
                raise SchemaError(f"line {entry.line}: {_tidy(entry.message)}" for entry in validator.error_log)
        if not coerce:
            return body
        coercion = Coercion(None, has_blanks=True)
        value = coercion.convert(XmlReading(keeps_attributes=True).named(element, self.shape), self.shape)
        if coercion.refusals:
            raise SchemaError(f"{path_text(path)}: {reason}" for path, reason in coercion.refusals.items())
        return Body.of_value(value, JSON, body.options)


def _element_of(body: Body) -> Any:
    if body.format != "xml" and not isinstance(body.value, xml.Nodes):
        raise SchemaError([f"an XSD needs an XML message, and this one is {body.format}"])
    if body.value is None:
        raise SchemaError(["the message is empty"])
    return (body.value if isinstance(body.value, xml.Nodes) else xml.parse(body.text)).element


def _start_with_few_errors(element: Any, validator: Any) -> Any:
    """The element or, if it has very many errors, only the start of it that holds enough of them.

    lxml works out the path of each error in a tree, which takes n² steps for n faulty siblings. Errors found while
    parsing cost nothing of the kind, but have no line.
    """
    parser: Any = etree.XMLPullParser(events=("start",), schema=validator, huge_tree=True)
    text, elements = etree.tostring(element, encoding="utf-8", with_tail=False), 0
    for start in range(0, len(text) - _CHUNK, _CHUNK):
        parser.feed(text[start : start + _CHUNK])
        elements += len(list(parser.read_events()))
        if len(parser.feed_error_log) > MAX_FAILURES:
            break
    else:
        return element
    beginning = copy.deepcopy(element)
    last = next(islice(beginning.iter("*"), elements - 1, None))
    del last[:]
    for node in (last, *last.iterancestors()):
        if (parent := node.getparent()) is not None:
            del parent[parent.index(node) + 1 :]
    return beginning


def _tidy(message: str) -> str:
    message = _VALUE.sub(lambda value: value[0] if len(value[1]) <= MAX_ECHO else "'…'", message)
    # Namespaces are clutter, unless they are the cause: an unknown root, or an expected name in the wrong one.
    short = _NAMESPACE.sub("", message)
    is_cause = "global declaration" in short or re.match(r"Element '([^']+)'.*Expected is.* \1[, ]", short)
    return message if is_cause else short
