"""From an action's input to an envelope, and from the answer to a value."""

import re

from connectors.soap.checking import Checker
from connectors.soap.description import HEADERS, Part, Side
from connectors.wire import HeaderPairs
from flows.message import soap, xml
from flows.message.errors import MessageError
from flows.message.schemas.coercion import Coercion, XmlReading
from flows.message.schemas.shapes import Shape
from flows.message.values import Value

_LEADING_ZEROS = re.compile(r"^\s*([-+]?)0+(?=[0-9])")


def http_headers(version: soap.Version, action: str) -> HeaderPairs:
    quoted = '"' + action.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if version is soap.SOAP_11:
        return [("content-type", version.content_type), ("SOAPAction", quoted)]
    return [("content-type", version.content_type + (f"; action={quoted}" if action else ""))]


def write(version: soap.Version, side: Side, input: dict[str, Value], checker: Checker) -> bytes:
    """Raises MessageError."""
    fields = {name: value for name, value in input.items() if name != HEADERS}
    given = input.get(HEADERS) or {}
    _refuse_unknown(given, side.headers, "header")
    header = "".join(
        checker.write(part, given[part.form.name]) for part in side.headers if given.get(part.form.name) is not None
    )
    if side.document:
        body = checker.write(side.parts[0], fields)
    else:
        _refuse_unknown(fields, side.parts, "part")
        body = "".join(checker.write(part, fields.get(part.form.name)) for part in side.parts)
    if side.wrapper.startswith("{"):
        namespace, _, name = side.wrapper[1:].rpartition("}")
        body = f'<rpc:{name} xmlns:rpc="{xml.escape(namespace)}">{body}</rpc:{name}>'
    elif side.wrapper:
        body = f"<{side.wrapper}>{body}</{side.wrapper}>"
    return soap.write_envelope(version, body, header)


def read(side: Side, envelope: soap.Envelope) -> dict[str, Value]:
    """Raises MessageError."""
    holder = envelope.payload if side.wrapper else envelope.body
    found = [] if holder is None else list(holder.iterchildren("*"))
    value = _values(side.parts, found)
    if missing := [part.form.name for part in side.parts if part.form.name not in value]:
        held = f", but <{found[0].tag.rpartition('}')[2]}>" if found else ""
        raise MessageError(f"the answer does not hold <{missing[0]}>{held}")
    if side.document:
        value = value[side.document.name] or {}
    return value | {HEADERS: _values(side.headers, envelope.header_blocks)} if side.headers else value


def _values(parts: tuple[Part, ...], elements: list[xml.Element]) -> dict[str, Value]:
    shape = Shape({"object"}, properties={part.form.name: part.form.shape for part in parts})
    value: dict[str, Value] = {}
    for element in elements:
        if element.tag.rpartition("}")[2] in shape.properties:
            value |= XmlReading(keeps_attributes=True).named(element, shape)
    return _Typing(None, has_blanks=True).convert(value, shape)


def _refuse_unknown(given: Value, parts: tuple[Part, ...], what: str) -> None:
    if not isinstance(given, dict):
        raise MessageError(f"`{HEADERS}` must be an object")
    if unknown := given.keys() - {part.form.name for part in parts}:
        raise MessageError(f"the WSDL gives this operation no {what} `{min(unknown)}`")


class _Typing(Coercion):
    def _scalar(self, text: str, shape: Shape) -> Value:
        """In a table 007 may be a code. Here the contract says that it is a number."""
        is_number = bool(shape.types & {"integer", "number"})
        return super()._scalar(_LEADING_ZEROS.sub(r"\1", text) if is_number else text, shape)
