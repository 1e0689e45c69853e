"""Builds a flow's WSDL with spyne."""

import copy
import logging
import sys
import threading
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from urllib.parse import quote

from lxml import etree

from flows.message.schemas.xsd_shapes import XS
from flows.message.wsdl.documents import BINDING_11, BINDING_12, WSDL
from flows.message.wsdl.outline import ANY_TYPE, Field, Message, Outline

_MODELS = {ANY_TYPE: "AnyXml", "dateTime": "DateTime", "string": "Unicode"}  # the others are only capitalised
_one_at_a_time = threading.Lock()


def build(outline: Outline) -> bytes:
    with _one_at_a_time:
        return _built(outline)


@cache  # spyne never frees what it has built, so no contract is built twice
def _built(outline: Outline) -> bytes:
    root = etree.fromstring(_from_spyne(outline))
    for side, message in (("input", outline.request), ("output", outline.answer)):
        if message is None:
            for output in root.findall(f".//{WSDL}{side}"):
                output.getparent().remove(output)  # type: ignore[union-attr]
        elif message.file:
            _use_declared_element(root, side, message)
    _add_soap_12(root)
    etree.indent(root)
    return etree.tostring(root)


def _from_spyne(outline: Outline) -> bytes:
    spyne = _spyne()
    from spyne.interface.wsdl import Wsdl11
    from spyne.protocol.soap import Soap11

    records: list[Any] = []

    def model(kind: str | int) -> Any:
        return records[kind] if isinstance(kind, int) else getattr(spyne, _MODELS.get(kind, kind.title()))

    def member(field: Field) -> tuple[str, Any]:
        if field.name.startswith("@"):
            is_simple = isinstance(field.type, str) and field.type != ANY_TYPE
            kind = model(field.type if is_simple else "string")
            return field.name[1:], spyne.XmlAttribute(kind, use="required" if field.required else None)
        most = "unbounded" if field.repeats else 1
        return field.name, model(field.type).customize(
            min_occurs=int(field.required), max_occurs=most, nillable=field.nillable
        )

    for record in outline.records:
        members = [member(field) for field in record.fields]
        declaration = {"__namespace__": outline.namespace, "_type_info": members}
        records.append(type(spyne.ComplexModel)(record.name, (spyne.ComplexModel,), declaration))

    def call(request: object) -> None:
        """spyne describes the operation by this signature. The door answers it."""

    answer_type = model(outline.answer.type if outline.answer else ANY_TYPE)
    describe = spyne.srpc(
        model(outline.request.type), _returns=answer_type, _body_style="bare", _operation_name=outline.operation
    )
    call.__doc__, call.__name__ = None, outline.operation
    service = type(spyne.Service)(f"{outline.operation}Service", (spyne.Service,), {outline.operation: describe(call)})
    application = spyne.Application(
        [service], outline.namespace, f"{outline.operation}Soap", in_protocol=Soap11(), out_protocol=Soap11()
    )
    application.transport = "http://schemas.xmlsoap.org/soap/http"
    wsdl = Wsdl11(application.interface)
    wsdl.build_interface_document("")
    return wsdl.get_interface_document()


def _use_declared_element(root: Any, side: str, message: Message) -> None:
    """Puts an XSD's element in place of the untyped one that spyne made."""
    name = root.find(f"{WSDL}portType/{WSDL}operation/{WSDL}{side}").get("message").rpartition(":")[2]
    part = root.find(f"{WSDL}message[@name='{name}']/{WSDL}part")
    schema = root.find(f"{WSDL}types/{XS}schema")
    schema.remove(schema.find(f"{XS}element[@name='{part.get('element').rpartition(':')[2]}']"))
    if schema.find(f"*[@schemaLocation='{quote(message.file)}']") is None:
        is_ours = message.namespace == root.get("targetNamespace")
        link = etree.Element(XS + ("include" if is_ours else "import"), schemaLocation=quote(message.file))
        if message.namespace and not is_ours:
            link.set("namespace", message.namespace)
        schema.insert(0, link)
    nsmap = {side: message.namespace} if message.namespace else None
    declared = etree.SubElement(part.getparent(), part.tag, name=part.get("name"), nsmap=nsmap)
    prefix = next((f"{prefix}:" for prefix, uri in declared.nsmap.items() if prefix and uri == message.namespace), "")
    declared.set("element", prefix + message.name)
    part.getparent().remove(part)


def _add_soap_12(root: Any) -> None:
    """spyne writes one version's binding. The other differs only in its namespace."""
    for node in (root.find(WSDL + "binding"), root.find(f"{WSDL}service/{WSDL}port")):
        twin = copy.deepcopy(node)
        node.addnext(twin)
        for attribute in ("name", "binding"):
            if attribute in twin.attrib:
                twin.set(attribute, twin.get(attribute) + "12")
        for element in list(twin.iter(BINDING_11 + "*")):
            element.tag = element.tag.replace(BINDING_11, BINDING_12)


@cache
def _spyne() -> Any:
    sys.meta_path.insert(0, _SixMoves())
    # It warns when an application's name is used again, as it is by each new contract of a flow.
    logging.getLogger("spyne.util.appreg").setLevel(logging.ERROR)
    import spyne

    # Ours does its work. Left in place, it would be asked in the old way, with a warning, about every missing module.
    sys.meta_path.remove(sys.modules["spyne.util.six"]._importer)
    return spyne


class _SixMoves:
    """spyne's copy of `six` offers its modules by an import protocol that Python 3.12 dropped."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("spyne.util.six.") or name not in self._six.known_modules:
            return None
        return ModuleSpec(name, self, is_package=self._six.is_package(name))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Taking the blank module's place, rather than being created, leaves a standard module's own spec alone.
        del sys.modules[module.__name__]
        self._six.load_module(module.__name__)

    @property
    def _six(self) -> Any:
        return sys.modules["spyne.util.six"]._importer
