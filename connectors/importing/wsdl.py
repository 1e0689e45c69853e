"""A connector from a WSDL: an action for each operation of one SOAP port."""

from typing import Any

from connectors.importing.draft import (
    Document,
    Draft,
    SharedSchemas,
    classes,
    field_map,
    marked,
    object_schema,
    summary,
)
from connectors.soap.checking import Checker
from connectors.soap.description import HEADERS, Description, Part, Port, Side
from flows.language.expressions.errors import suggestion
from flows.message import soap
from flows.message.errors import MessageError
from flows.message.schemas.shapes import Shape
from flows.message.schemas.xsd_shapes import XS, XsdShapes
from flows.message.stored_files import ReadFile
from flows.message.wsdl import documents

_ERRORS = classes(fatal=("Client", "Sender", "VersionMismatch", "MustUnderstand", "4xx"), retryable=("429",))


def draft_of(name: str, read_file: ReadFile, port_name: str = "") -> Draft:
    files = documents.load(name, read_file)
    description = Description(files, _Declarations)
    port = _choose(description, port_name)
    if port.operations:
        Checker(files, port.operations.values())  # schemas that do not compile are refused now, not when it is added
    draft = Draft("soap")
    draft.set_address(port.address)
    draft.binding |= {"wsdl": name, "port": port.name}
    assert isinstance(description.shapes, _Declarations)
    schemas = _Schemas(draft.schemas, description.shapes)
    for key, operation in port.operations.items():
        promised = {
            "description": summary(operation.documentation),
            "input": schemas.side(operation.request),
            "output": schemas.side(operation.answer) if operation.answer else None,
            "errors": _ERRORS,
            "idempotency": "none",
            "effects": "write",
        }
        draft.add(key, promised, {"operation": key})
    schemas.finish()
    draft.left_out += port.left_out.items()
    _list_other_ports(draft, description, port)
    if port.has_policy:
        draft.note("The WSDL has a WS-Policy, which is not read: see whether it asks for one of the kinds of --auth.")
    return draft


def _choose(description: Description, name: str) -> Port:
    ports = description.ports
    if not ports:
        raise MessageError(f"{description.name} has no binding, so it does not say how to call anything")
    if name and name not in ports:
        raise MessageError(f"there is no port `{name}`{suggestion(name, ports) or '; it has ' + ', '.join(ports)}")
    return ports.get(name) or max(ports.values(), key=_merit)


def _merit(port: Port) -> tuple[bool, ...]:
    return bool(port.operations), bool(port.address), port.address.startswith("https:"), port.version is soap.SOAP_11


def _list_other_ports(draft: Draft, description: Description, chosen: Port) -> None:
    listed = {*chosen.operations, *chosen.left_out}
    for port in description.ports.values():
        if port is chosen:
            continue
        if port.operations:
            draft.note(f"The port {port.name} (SOAP {port.version.name}) is not used; --port chooses it.")
        others = dict.fromkeys(port.operations, f"it is on the port {port.name}") | port.left_out
        draft.left_out += [
            (f"{port.name}.{key}", reason)
            for key, reason in others.items()
            if key not in listed or (port.port_type != chosen.port_type and key in port.operations)
        ]


class _Declarations(XsdShapes):
    """Also keeps what a reviewer would like to see. The XSD itself checks each request in full."""

    def __init__(self, schemas: list[Any]) -> None:
        super().__init__(schemas)
        self.names: dict[Shape, str] = {}
        self.choices: dict[Shape, list[str]] = {}
        self.required: dict[Shape, set[str]] = {}

    def _defined(self, definition: Any) -> Shape:
        shape = super()._defined(definition)
        self.names[shape] = definition.get("name") or definition.getparent().get("name") or "type"
        if values := definition.findall(f"{XS}restriction/{XS}enumeration"):
            self.choices[shape] = [value.get("value") for value in values]
        return shape

    def _add(self, shape: Shape, declaration: Any, many: bool, particle: Any) -> None:
        super()._add(shape, declaration, many, particle)
        if declaration.getparent() is particle and _is_required(declaration):
            prefix = "@" if declaration.tag == XS + "attribute" else ""
            self.required.setdefault(shape, set()).add(prefix + declaration.get("name"))


def _is_required(declaration: Any) -> bool:
    """Whether it surely is. A named group may be optional where it is used."""
    if declaration.tag == XS + "attribute":
        return declaration.get("use") == "required"
    for node in (declaration, *declaration.iterancestors()):
        if node.tag == XS + "complexType":
            return True
        if node.get("minOccurs") == "0" or node.tag in (XS + "choice", XS + "group"):
            break
    return False


class _Schemas(SharedSchemas):
    def __init__(self, schemas: Document, declared: _Declarations) -> None:
        super().__init__(schemas)
        self._declared = declared

    def side(self, side: Side) -> Document:
        shape = side.document.shape if side.document else None
        properties, required = self._fields(shape) if shape else self._parts(side.parts)
        if side.headers:
            properties[HEADERS] = object_schema(self._parts(side.headers)[0], ())
        return object_schema(properties, required, False) if shape and shape.others else field_map(properties, required)

    def define(self, source: Shape) -> Document:
        schema = object_schema(*self._fields(source), closed=source.is_closed and not source.others)
        return schema | {"type": ["object", "null"]}

    def _parts(self, parts: tuple[Part, ...]) -> tuple[Document, set[str]]:
        properties = {form.name: marked(form.name, self._schema(form.shape, False)) for form, _ in parts}
        return properties, set(properties)

    def _fields(self, shape: Shape) -> tuple[Document, set[str]]:
        properties = {
            name: marked(name, self._schema(child, name in shape.nillable)) for name, child in shape.properties.items()
        }
        return properties, self._declared.required.get(shape, set())

    def _schema(self, shape: Shape, nillable: bool) -> Document:
        if shape.is_list:
            return {"type": "array", "items": self._schema(shape.item(0), nillable)}
        if "object" in shape.types:
            return self.reference(shape, self._declared.names[shape])
        if not shape.types:
            return {}
        (kind,) = shape.types
        schema: Document = {"type": [kind, "null"] if nillable else kind}
        if kind == "string" and shape in self._declared.choices:
            schema["enum"] = [*self._declared.choices[shape], *[None] * nillable]
        return schema
