"""What a flow's SOAP door promises: from its own WSDL, or from its name and schemas."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from flows.message.errors import MessageError
from flows.message.schemas.shapes import Shape
from flows.message.schemas.xsd_shapes import XS, XsdShapes
from flows.message.wsdl import documents
from flows.message.wsdl.documents import WSDL, soap_child
from flows.message.wsdl.forms import Form
from flows.message.wsdl.outline import Outline
from flows.message.xml import local_name

ANY_REQUEST = "*"


@dataclass(frozen=True)
class Contract:
    """`answers` is keyed by the request's element ("" for an empty Body). An operation with no answer has None.

    `files` are public. The WSDL is the file `main`, or is built from `outline`.
    """

    answers: Mapping[str, Form | None]
    files: Mapping[str, bytes]
    main: str = ""
    outline: Outline | None = None

    def answer_to(self, request_tag: str) -> Form | None:
        """Raises MessageError if no operation has this request."""
        for tag in (ANY_REQUEST, request_tag):
            if tag in self.answers:
                return self.answers[tag]
        meant = [tag for tag in self.answers if local_name(tag) == local_name(request_tag)]
        hint = f"; did you mean {meant[0]}?" if meant else ""
        raise MessageError(f"the WSDL has no operation whose request is {request_tag or 'an empty Body'}{hint}")

    def document(self, name: str, address: str) -> bytes | None:
        """The WSDL, or with a `name` a file that it imports."""
        if not name and self.outline is not None:
            from flows.message.wsdl.generated import build

            return documents.served("", build(self.outline), address, "")
        name = name or self.main
        return documents.served(name, self.files[name], address, self.main) if name in self.files else None


def contract_of_wsdl(files: dict[str, bytes]) -> Contract:
    """`files` begins with the WSDL. Raises MessageError."""
    main = next(iter(files))
    roots = [documents.parse(name, content) for name, content in files.items()]
    if roots[0].tag != WSDL + "definitions":
        raise MessageError(f"{main} is not a WSDL 1.1 document, whose root is <definitions>")
    answers = dict(_Definitions(roots).operations())
    if not answers:
        raise MessageError(f"{main} has no operation with a SOAP binding")
    return Contract(answers, files, main)


def forms_in(files: Mapping[str, bytes]) -> dict[str, Form]:
    """The global elements of XSD files, by tag, in the order in which they are declared."""
    return _forms(_shapes([documents.parse(name, content) for name, content in files.items()]))


def _shapes(roots: list[Any]) -> XsdShapes:
    return XsdShapes([schema for root in roots for schema in root.iter(XS + "schema")])


def _forms(shapes: XsdShapes) -> dict[str, Form]:
    forms = [Form(namespace, name, shape) for (namespace, name), shape in shapes.of_elements().items()]
    return {form.tag: form for form in forms}


class _Definitions:
    def __init__(self, roots: list[Any]) -> None:
        self._roots = roots
        self._shapes = _shapes(roots)
        self._elements = _forms(self._shapes)
        self._find = documents.Index(self._roots).find

    def operations(self) -> Iterator[tuple[str, Form | None]]:
        for binding in (binding for root in self._roots for binding in root.iterchildren(WSDL + "binding")):
            if (soap := soap_child(binding, "binding")) is None:
                continue
            declared = {node.get("name"): node for node in self._find("portType", binding, "type")}
            for bound in binding.iterchildren(WSDL + "operation"):
                name, own = bound.get("name", ""), soap_child(bound, "operation")
                if name not in declared:
                    raise MessageError(f"the operation {name}, on line {bound.sourceline}, is not in its portType")
                is_rpc = ((own is not None and own.get("style")) or soap.get("style")) == "rpc"
                request = self._form(declared[name], bound, "input", name if is_rpc else None)
                answer = self._form(declared[name], bound, "output", f"{name}Response" if is_rpc else None)
                yield request.tag if request else "", answer

    def _form(self, operation: Any, bound: Any, side: str, wrapper: str | None) -> Form | None:
        declared, binding = operation.find(WSDL + side), bound.find(WSDL + side)
        if declared is None or binding is None:
            return None
        message, body = self._find("message", declared, "message"), soap_child(binding, "body")
        options = {} if body is None else body.attrib
        headers = [
            node for node in binding.iterchildren("{*}header") if self._find("message", node, "message") is message
        ]
        parts = [
            self._part(part)
            for part in message.iterchildren(WSDL + "part")
            if part.get("name") in options.get("parts", part.get("name", "")).split()
            and part.get("name") not in [header.get("part") for header in headers]
        ]
        if wrapper is None:
            return parts[0] if parts else None
        shape = Shape({"object"}, properties={part.name: part.shape for part in parts})
        shape.tags = {part.name: part.tag for part in parts}
        return Form(options.get("namespace") or message.getparent().get("targetNamespace", ""), wrapper, shape)

    def _part(self, part: Any) -> Form:
        if part.get("element"):
            form = Form(*documents.resolved(part, "element"))
            return self._elements.get(form.tag, form)
        return Form("", part.get("name"), self._shapes.of_declaration(part))
