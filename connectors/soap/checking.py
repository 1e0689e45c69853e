"""Checks what we are about to send against the schemas inside and beside a WSDL."""

import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

from lxml import etree

from connectors.soap.description import Operation, Part
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas.failures import SchemaError
from flows.message.schemas.xsd import XsdSchema
from flows.message.schemas.xsd_shapes import XS
from flows.message.stored_files import address_of, name_beside
from flows.message.wsdl import documents

# A part that names a type has no element of its own, so it is checked as one of this namespace.
_PARTS = "urn:farend:parts"


class Checker:
    """Raises MessageError if the schemas do not compile."""

    def __init__(self, files: Mapping[str, bytes], operations: Iterable[Operation]) -> None:
        sides = [operation.request for operation in operations]
        types = {part.type for side in sides for part in (*side.parts, *side.headers) if part.type}
        self._stand_ins = {type: f"part{number}" for number, type in enumerate(sorted(types))}
        typed = etree.Element(XS + "schema", targetNamespace=_PARTS)
        for (namespace, name), stand_in in self._stand_ins.items():
            prefixes, type = ({"t": namespace}, f"t:{name}") if namespace else (None, name)
            etree.SubElement(typed, XS + "element", nsmap=prefixes, name=stand_in, type=type)
        self._schema = XsdSchema("0.xsd", _as_one(_schemas_in(files) | {"the WSDL's parts": typed}).get)

    def write(self, part: Part, value: Any) -> str:
        """The part's element. Raises MessageError."""
        name = part.form.name
        text = checked = part.form.write({name: value} if name not in part.form.shape.properties else value)
        if part.type:
            element = etree.fromstring(text)
            element.tag = f"{{{_PARTS}}}{self._stand_ins[part.type]}"
            checked = etree.tostring(element, encoding="unicode")
        try:
            self._schema.check(Body.of_bytes(checked.encode(), "application/xml"))
        except SchemaError as error:
            reasons = "; ".join(each.partition(": ")[2].removesuffix(".") or each for each in error.failures)
            if part.type:
                reasons = reasons.replace(f"'{self._stand_ins[part.type]}'", f"'{name}'")
            raise MessageError(f"<{name}> does not fit the WSDL: {reasons}") from error
        return text


def _schemas_in(files: Mapping[str, bytes]) -> dict[str, Any]:
    schemas = {}
    for name, content in files.items():
        root = documents.parse(name, content)
        for number, schema in enumerate(root.iter(XS + "schema"), 1):
            schemas[name if schema is root else f"{name} (schema {number})"] = schema
    return schemas


def _as_one(schemas: dict[str, Any]) -> dict[str, bytes]:
    """Files, of which `0.xsd` leads to all.

    libxml2 reads one file for a namespace, and the schemas in a WSDL name each other without an address. So each
    namespace gets a file that includes its schemas, and every schema may use every namespace.
    """
    included = {
        name_beside(name, link.get("schemaLocation", ""))
        for name, schema in schemas.items()
        for link in schema.iterchildren(XS + "include", XS + "redefine")
    }
    namespaces = dict.fromkeys(["", *(schema.get("targetNamespace", "") for schema in schemas.values())])
    gathering = {namespace: etree.Element(XS + "schema", _given(targetNamespace=namespace)) for namespace in namespaces}
    for number, namespace in enumerate(namespaces):
        if namespace:
            etree.SubElement(gathering[""], XS + "import", namespace=namespace, schemaLocation=f"{number}.xsd")
    for name, schema in schemas.items():
        own = schema.get("targetNamespace", "")
        if name not in included:
            location = posixpath.relpath(address_of(name), address_of(""))
            etree.SubElement(gathering[own], XS + "include", schemaLocation=location)
        if own or name not in included:
            etree.strip_elements(schema, XS + "import", with_tail=False)
            schema[:0] = [etree.Element(XS + "import", _given(namespace=each)) for each in namespaces if each != own]
        # .NET describes a DataSet by a reference to XML Schema's own root, which nothing declares.
        for node in schema.findall(f".//{XS}element[@ref]"):
            prefix, _, local_name = node.get("ref").rpartition(":")
            if f"{{{node.nsmap.get(prefix or None)}}}{local_name}" == XS + "schema":
                node.getparent().remove(node)
    roots: dict[str, Any] = schemas | {f"{number}.xsd": root for number, root in enumerate(gathering.values())}
    # Blank lines keep the numbers in an error those of the WSDL.
    return {name: b"\n" * ((root.sourceline or 1) - 1) + etree.tostring(root) for name, root in roots.items()}


def _given(**attributes: str) -> dict[str, str]:
    return {name: value for name, value in attributes.items() if value}
