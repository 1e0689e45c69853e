"""WSDL and XSD files with all that they import: loading them, and serving them from another address."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from lxml import etree

from flows.message.errors import MessageError
from flows.message.schemas.xsd_shapes import XS
from flows.message.stored_files import ReadFile, name_beside, read_stored, stored_parser

WSDL = "{http://schemas.xmlsoap.org/wsdl/}"
BINDING_11, BINDING_12 = "{http://schemas.xmlsoap.org/wsdl/soap/}", "{http://schemas.xmlsoap.org/wsdl/soap12/}"


class Index:
    """The messages, port types and bindings of WSDL documents, by the names that others give them."""

    def __init__(self, roots: list[Any]) -> None:
        self._named = {
            (node.tag, root.get("targetNamespace", ""), node.get("name")): node
            for root in roots
            for node in root.iterchildren(WSDL + "*")
        }

    def find(self, kind: str, referrer: Any, attribute: str) -> Any:
        found = self._named.get((WSDL + kind, *resolved(referrer, attribute)))
        if found is None:
            name = referrer.get(attribute)
            raise MessageError(f"the {kind} {name}, named on line {referrer.sourceline}, is not defined")
        return found


def resolved(node: Any, attribute: str) -> tuple[str, str]:
    """The namespace and the name that an attribute spells."""
    prefix, _, name = node.get(attribute, "").rpartition(":")
    return node.nsmap.get(prefix or None, ""), name


def parse(name: str, content: bytes) -> Any:
    try:
        return etree.fromstring(content.lstrip(), stored_parser(lambda _: None))
    except etree.XMLSyntaxError as error:
        raise MessageError(f"{name} is not valid XML: {error.msg}") from error


def load(name: str, read_file: ReadFile) -> dict[str, bytes]:
    """This file first, then those that it imports, at any depth."""
    files = {name: read_stored(name, read_file)}
    pending = [name]
    for referrer in pending:
        for link, attribute in _links(parse(referrer, files[referrer])):
            try:
                if (target := name_beside(referrer, link.get(attribute))) not in files:
                    files[target] = read_stored(target, read_file)
                    pending.append(target)
            except MessageError as error:
                raise MessageError(f"{referrer}, line {link.sourceline}: {error}") from error
    return files


def served(name: str, content: bytes, address: str, main: str) -> bytes:
    """The file with its ports and imports pointing at `address`, whose `?wsdl` is the file `main`."""
    root = parse(name, content)
    for link, attribute in _links(root):
        target = name_beside(name, link.get(attribute))
        link.set(attribute, f"{address}?wsdl" if target == main else f"{address}?wsdl={quote(target)}")
    for port in root.findall(f"{WSDL}service/{WSDL}port"):
        location = soap_child(port, "address")
        if location is None:
            port.getparent().remove(port)  # it would lead callers to the service that this flow replaces
        else:
            location.set("location", address)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True)


def soap_child(parent: Any, name: str) -> Any:
    """The binding element of this name, of either version, or None."""
    return next(parent.iterchildren(BINDING_11 + name, BINDING_12 + name), None)


def _links(root: Any) -> Iterator[tuple[Any, str]]:
    for link in root.iter(WSDL + "import", XS + "import", XS + "include", XS + "redefine"):
        attribute = "location" if link.tag == WSDL + "import" else "schemaLocation"
        if link.get(attribute):
            yield link, attribute
