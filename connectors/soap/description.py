"""What a WSDL says to a caller: its ports, and what each operation's envelopes hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from flows.message import soap
from flows.message.errors import MessageError
from flows.message.schemas.shapes import Shape
from flows.message.schemas.xsd_shapes import XS, XsdShapes
from flows.message.wsdl import documents
from flows.message.wsdl.documents import BINDING_12, WSDL, soap_child
from flows.message.wsdl.forms import Form

HEADERS = "soap_headers"
_HTTP_TRANSPORTS = ("http://schemas.xmlsoap.org/soap/http", "http://www.w3.org/2003/05/soap/bindings/HTTP")
_MIME = "{http://schemas.xmlsoap.org/wsdl/mime/}"
_ADDRESSING = ("{*}UsingAddressing", "{*}Addressing")


class Part(NamedTuple):
    """`type` is the namespace and name of its type, where the part does not name an element."""

    form: Form
    type: tuple[str, str] | None = None


@dataclass(frozen=True)
class Side:
    """A request or an answer. In the rpc style its `parts` are inside the element `wrapper`."""

    parts: tuple[Part, ...]
    headers: tuple[Part, ...]
    wrapper: str

    @property
    def document(self) -> Form | None:
        """The one element with fields that fills the Body. A flow sees those fields, and not its name."""
        if not self.wrapper and len(self.parts) == 1 and "object" in self.parts[0].form.shape.types:
            return self.parts[0].form
        return None


@dataclass(frozen=True)
class Operation:
    action: str
    request: Side
    answer: Side | None
    documentation: str


@dataclass(frozen=True)
class Port:
    """`left_out` says why each of the other operations cannot be called."""

    name: str
    port_type: str
    address: str
    version: soap.Version
    operations: dict[str, Operation]
    left_out: dict[str, str]
    has_policy: bool


class Description:
    """`files` begins with the WSDL. Raises MessageError."""

    def __init__(self, files: Mapping[str, bytes], shapes: type[XsdShapes] = XsdShapes) -> None:
        self.name = next(iter(files))
        self._roots = [documents.parse(name, content) for name, content in files.items()]
        if self._roots[0].tag != WSDL + "definitions":
            raise MessageError(f"{self.name} is not a WSDL 1.1 document, whose root is <definitions>")
        self.shapes = shapes([schema for root in self._roots for schema in root.iter(XS + "schema")])
        self._elements = self.shapes.of_elements()
        self._find = documents.Index(self._roots).find
        self.ports = self._ports()

    def _ports(self) -> dict[str, Port]:
        """A binding that no service uses is a port without an address."""
        ports: dict[str, Port] = {}
        unused = [node for root in self._roots for node in root.iterchildren(WSDL + "binding")]
        for node in (node for root in self._roots for node in root.iterfind(f"{WSDL}service/{WSDL}port")):
            binding, address = self._find("binding", node, "binding"), soap_child(node, "address")
            unused = [each for each in unused if each is not binding]
            name = node.get("name", "")
            name = f"{node.getparent().get('name')}.{name}" if name in ports else name
            ports[name] = self._port(name, binding, "" if address is None else address.get("location", "").strip())
        return {binding.get("name"): self._port(binding.get("name"), binding, "") for binding in unused} | ports

    def _port(self, name: str, binding: Any, address: str) -> Port:
        port_type, own = self._find("portType", binding, "type"), soap_child(binding, "binding")
        version = soap.SOAP_12 if own is not None and own.tag.startswith(BINDING_12) else soap.SOAP_11
        has_policy = any(next(binding.iter(tag), None) is not None for tag in ("{*}PolicyReference", "{*}Policy"))
        port = Port(name, port_type.get("name"), address, version, {}, {}, has_policy)
        declared: dict[str, list[Any]] = {}
        for node in port_type.iterchildren(WSDL + "operation"):
            declared.setdefault(node.get("name"), []).append(node)
        obstacle = self._obstacle(binding, own)
        for bound in binding.iterchildren(WSDL + "operation"):
            key = bound.get("name", "")
            try:
                if obstacle:
                    raise MessageError(obstacle)
                if len(found := declared.get(key, [])) != 1:
                    raise MessageError("its name is overloaded" if found else "it is not in its portType")
                port.operations[key] = self._operation(found[0], bound, own.get("style"))
            except MessageError as error:
                port.left_out[key] = str(error)
        return port

    def _obstacle(self, binding: Any, own: Any) -> str:
        if own is None:
            return "its binding is not SOAP"
        if own.get("transport", _HTTP_TRANSPORTS[0]).rstrip("/") not in _HTTP_TRANSPORTS:
            return f"its transport is {own.get('transport')}, not HTTP"
        named = {reference.get("URI", "").removeprefix("#") for reference in binding.iterchildren("{*}PolicyReference")}
        policies = [
            node for root in self._roots for node in root.iterchildren("{*}Policy") if named & set(node.values())
        ]
        for node in (node for holder in (binding, *policies) for node in holder.iter(*_ADDRESSING)):
            optional = node.getparent() is binding and node.get(WSDL + "required") not in ("true", "1")
            if not optional and "true" not in [value for key, value in node.items() if key.endswith("}Optional")]:
                return "it requires WS-Addressing"
        return ""

    def _operation(self, declared: Any, bound: Any, default_style: str | None) -> Operation:
        own, name = soap_child(bound, "operation"), bound.get("name")
        options = {} if own is None else own.attrib
        is_rpc = options.get("style", default_style) == "rpc"
        request = self._side(declared, bound, "input", name if is_rpc else "")
        if request is None:
            raise MessageError("it has no input: the service sends it, and nobody calls it")
        answer = self._side(declared, bound, "output", f"{name}Response" if is_rpc else "")
        documentation = declared.findtext(WSDL + "documentation") or ""
        return Operation(options.get("soapAction", ""), request, answer, documentation)

    def _side(self, operation: Any, bound: Any, side: str, wrapper: str) -> Side | None:
        declared, binding = operation.find(WSDL + side), bound.find(WSDL + side)
        if declared is None or binding is None:
            return None
        if binding.find(_MIME + "*") is not None:
            raise MessageError("it has MIME attachments")
        if any(node.get("use") == "encoded" for node in binding.iterchildren("*")):
            style = "rpc" if wrapper else "document"
            raise MessageError(f'it is {style}/encoded (use="encoded"), and only literal messages are supported')
        message, body = self._find("message", declared, "message"), soap_child(binding, "body")
        options = {} if body is None else body.attrib
        headers = [
            part
            for header in binding.iterchildren("{*}header")
            for part in self._find("message", header, "message").iterchildren(WSDL + "part")
            if part.get("name") == header.get("part")
        ]
        parts = [
            part
            for part in message.iterchildren(WSDL + "part")
            if part not in headers and part.get("name") in options.get("parts", part.get("name", "")).split()
        ]
        if not wrapper and any(not part.get("element") for part in parts):
            raise MessageError("a part of its document names a type, not an element")
        if wrapper and (namespace := options.get("namespace") or bound.getroottree().getroot().get("targetNamespace")):
            wrapper = f"{{{namespace}}}{wrapper}"
        return Side(tuple(map(self._part, parts)), tuple(map(self._part, headers)), wrapper)

    def _part(self, part: Any) -> Part:
        if not part.get("element"):
            return Part(Form("", part.get("name"), self.shapes.of_declaration(part)), documents.resolved(part, "type"))
        name = documents.resolved(part, "element")
        shape: Shape | None = self._elements.get(name)
        if shape is None:
            raise MessageError(f"the element {part.get('element')}, named on line {part.sourceline}, is not defined")
        return Part(Form(*name, shape))
