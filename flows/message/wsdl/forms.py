"""Writing a value as the element that a contract declares."""

import re
from typing import Any, NamedTuple

from lxml import etree

from flows.message import json, xml
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas.failures import SchemaError
from flows.message.schemas.schema import Schema
from flows.message.schemas.shapes import ANYTHING, TEXT_KEY, Shape
from flows.message.tables import CsvOptions
from flows.message.text import text_of
from flows.message.values import Value
from flows.message.xml import Nodes

ITEM = "item"
_NOT_IN_A_NAME = re.compile(r"^[^A-Za-z_]|[^A-Za-z0-9_.-]")


class Form(NamedTuple):
    """An element. Children whose namespace the shape does not give are in `inner_namespace`.

    With a `holder`, the content goes into one child of that name.
    """

    namespace: str
    name: str
    shape: Shape = ANYTHING
    inner_namespace: str = ""
    holder: str = ""

    @property
    def tag(self) -> str:
        return _qualified(self.namespace, self.name)

    def write(self, value: Value) -> str:
        """`value` is what the element holds, or an object whose one key is the element's name."""
        if isinstance(value, dict) and value.keys() == {self.name} and self.name not in self.shape.properties:
            value = value[self.name]
        # With a default namespace, lxml would put unqualified children into it.
        root = etree.Element(self.tag, nsmap={"tns": self.namespace} if self.namespace else None)
        try:
            target = etree.SubElement(root, _qualified(self.inner_namespace, self.holder)) if self.holder else root
            self._fill(target, value, self.shape)
        except ValueError as error:
            raise MessageError("it holds a character that XML cannot") from error
        except RecursionError:
            raise MessageError("it is nested too deeply") from None
        return etree.tostring(root, encoding="unicode")

    def around(self, content: Nodes) -> str:
        """XML that a flow made goes into the holder, unless it is this very element."""
        text = content.serialized()
        if not self.holder or etree.QName(content.element).localname == self.name:
            return text
        start = f'<tns:{self.name} xmlns:tns="{xml.escape(self.namespace)}"><tns:{self.holder}>'
        return f"{start}{text}</tns:{self.holder}></tns:{self.name}>"

    def _fill(self, element: Any, value: Value, shape: Shape) -> None:
        if isinstance(value, list):
            self._add(element, _qualified(self.inner_namespace, ITEM), value, shape)
        elif isinstance(value, dict):
            declared = [name for name in shape.properties if name in value]
            for name in declared + [name for name in value if name not in shape.properties]:
                self._field(element, name, value[name], shape)
        elif value is not None:
            element.text = text_of(value, "")

    def _field(self, element: Any, name: str, value: Value, parent: Shape) -> None:
        shape = parent.child(name)
        if name == TEXT_KEY:
            element.text = text_of(value, name)
        elif name.startswith("@"):
            if value is not None:
                element.set(parent.tags.get(name) or _spelled(name[1:]), text_of(value, name))
        elif value is not None or name in parent.nillable or "null" in shape.types or parent is ANYTHING:
            tag = parent.tags.get(name) or _qualified(self.inner_namespace, _spelled(name))
            self._add(element, tag, value, shape)

    def _add(self, parent: Any, tag: str, value: Value, shape: Shape) -> None:
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            element = etree.SubElement(parent, tag, {xml.NIL: "true"} if item is None else None)
            self._fill(element, item, shape.item(index) if shape.is_list else shape)


class WrittenFirst(Schema):
    """An XSD for answers, which checks a composed object as the element that it will become."""

    def __init__(self, xsd: Schema, form: Form) -> None:
        self._xsd = xsd
        self._form = form

    @property
    def shape(self) -> Shape:
        return self._xsd.shape

    def check(self, body: Body, coerce: bool = False, csv: CsvOptions | None = None) -> Body:
        written = body
        if body.format == "json":
            value = json.decode(body.raw)
            try:
                written = Body.of_bytes(self._form.write(value).encode(), "application/xml")
            except MessageError as error:
                raise SchemaError([str(error)]) from error
        self._xsd.check(written)
        return body


def _qualified(namespace: str, name: str) -> str:
    return f"{{{namespace}}}{name}" if namespace else name


def _spelled(key: str) -> str:
    """A key that XML cannot have as a name is escaped as SQL/XML does it: `unit price` is `unit_x0020_price`."""
    return key if xml.NAME.fullmatch(key) else _NOT_IN_A_NAME.sub(lambda bad: f"_x{ord(bad[0]):04X}_", key) or "_"
