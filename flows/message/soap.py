"""Reading and writing SOAP 1.1 and 1.2 envelopes and Faults."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from lxml import etree

from flows.message import xml
from flows.message.errors import MessageError
from flows.message.media import media_of
from flows.message.xml import Element


@dataclass(frozen=True, slots=True, eq=False)
class Version:
    """`client` and `server` are its Fault codes for the two sides."""

    name: str
    namespace: str
    media_type: str
    client: str
    server: str

    @property
    def content_type(self) -> str:
        return f"{self.media_type}; charset=utf-8"


SOAP_11 = Version("1.1", xml.SOAP_NAMESPACES[0], "text/xml", "Client", "Server")
SOAP_12 = Version("1.2", xml.SOAP_NAMESPACES[1], "application/soap+xml", "Sender", "Receiver")
_BY_ROOT = {f"{{{version.namespace}}}Envelope": version for version in (SOAP_11, SOAP_12)}
_CHARSET = re.compile(r"\s*;\s*charset=[^;]*", re.IGNORECASE)
_OPENING = re.compile(
    rb"""(?:<\?xml[^>]*+>)?\s*+<([\w-]++):Envelope(?:\s++[\w:-]++="[^"]*+")*?\s++xmlns:\1="([^"]*+)["]"""
)
_CODES_OF_BOTH = ("VersionMismatch", "MustUnderstand")


class VersionMismatch(MessageError):
    """The root is an Envelope, but in neither version's namespace."""


class Fault(NamedTuple):
    """Codes have no prefix. `detail` is XML text. 1.1's `Client.Login` is the code Client with the subcode Login."""

    code: str
    reason: str
    detail: str = ""
    subcode: str = ""

    @property
    def blames_client(self) -> bool:
        return self.code in (SOAP_11.client, SOAP_12.client)

    @property
    def full_code(self) -> str:
        return f"{self.code}.{self.subcode}" if self.subcode else self.code


class Envelope(NamedTuple):
    version: Version
    root: Element
    body: Element

    @property
    def payload(self) -> Element | None:
        """The first element in the Body."""
        return xml.first_child(self.body)

    @property
    def header_blocks(self) -> list[Element]:
        return self.root.findall(f"{{{self.version.namespace}}}Header/*")

    @property
    def fault(self) -> Fault | None:
        found = self.payload
        if found is None or found.tag != f"{{{self.version.namespace}}}Fault":
            return None
        if self.version is SOAP_11:
            code, _, subcode = _code_at(found, "{*}faultcode").partition(".")
            reason, detail = found.findtext("{*}faultstring"), found.find("{*}detail")
        else:
            code, subcode = _code_at(found, "{*}Code/{*}Value"), _code_at(found, "{*}Code/{*}Subcode/{*}Value")
            reason, detail = found.findtext("{*}Reason/{*}Text"), found.find("{*}Detail")
        return Fault(code, (reason or "").strip(), "" if detail is None else inner_xml(detail), subcode)


def version_for(content_type: str) -> Version:
    """The version that a content type suggests, for a message whose envelope cannot say."""
    return SOAP_12 if media_of(content_type).name == SOAP_12.media_type else SOAP_11


def with_utf_8(content_type: str) -> str:
    """The content type of an envelope that was written anew. Other parameters, such as `action`, stay."""
    return _CHARSET.sub("", content_type) + "; charset=utf-8"


def envelope_of(root: Element) -> Envelope | None:
    """None if this is other XML."""
    body = xml.soap_body(root)
    return None if body is None else Envelope(_BY_ROOT[root.tag], root, body)


def read_envelope(raw: bytes, content_type: str) -> Envelope:
    """Raises MessageError."""
    document = xml.parse(raw, media_of(content_type).charset).nodes[0]
    root = document.getroot()
    envelope = envelope_of(root)
    if envelope is None:
        name = etree.QName(root).localname
        if root.tag in _BY_ROOT:
            raise MessageError("the SOAP envelope has no Body")
        if name == "Envelope":
            raise VersionMismatch(f"the Envelope's namespace must be {SOAP_11.namespace} or {SOAP_12.namespace}")
        raise MessageError(f"expected a SOAP envelope, found <{name}>")
    if document.docinfo.internalDTD is not None:
        raise MessageError("a SOAP envelope may not have a DOCTYPE")
    return envelope


def is_plain_envelope(raw: bytes, version: Version) -> bool:
    """True only if this opens as an envelope of the version, and holds no Fault. It parses nothing, so may miss one."""
    opening = _OPENING.match(raw)
    return opening is not None and opening[2] == version.namespace.encode() and b"Fault" not in raw


def read_fault(raw: bytes, content_type: str) -> Fault | None:
    """The Fault in a reply, whatever its content type claims. None for any other reply."""
    try:
        return read_envelope(raw, content_type).fault
    except MessageError:
        return None


def write_envelope(version: Version, body: str, header: str = "") -> bytes:
    """`body` and `header` are XML text. The result is in UTF-8."""
    header = header and f"<soap:Header>{header}</soap:Header>"
    return (
        f'<?xml version="1.0" encoding="UTF-8"?><soap:Envelope xmlns:soap="{version.namespace}">'
        f"{header}<soap:Body>{body}</soap:Body></soap:Envelope>"
    ).encode()


def write_fault(version: Version, fault: Fault) -> bytes:
    """A whole envelope. The code may be of either version; one that SOAP does not define counts as the server's."""
    code, subcode = fault.code, fault.subcode
    if code not in (*_CODES_OF_BOTH, SOAP_11.client, SOAP_12.client, SOAP_11.server, SOAP_12.server):
        subcode = fault.full_code
    if code not in _CODES_OF_BOTH:
        code = version.client if fault.blames_client else version.server
    subcode = subcode if xml.NAME.fullmatch(subcode) else ""
    reason = xml.escape("".join(each if each.isprintable() or each == "\n" else " " for each in fault.reason))
    if version is SOAP_11:
        parts = f"<faultcode>soap:{code}{subcode and '.' + subcode}</faultcode><faultstring>{reason}</faultstring>"
        parts += fault.detail and f"<detail>{fault.detail}</detail>"
    else:
        subcode = subcode and f"<soap:Subcode><soap:Value>{subcode}</soap:Value></soap:Subcode>"
        parts = f"<soap:Code><soap:Value>soap:{code}</soap:Value>{subcode}</soap:Code>"
        parts += f'<soap:Reason><soap:Text xml:lang="en">{reason}</soap:Text></soap:Reason>'
        parts += fault.detail and f"<soap:Detail>{fault.detail}</soap:Detail>"
    return write_envelope(version, f"<soap:Fault>{parts}</soap:Fault>")


def rewrite(envelope: Envelope, version: Version) -> bytes:
    """The same content in an envelope of this version."""
    if fault := envelope.fault:
        return write_fault(version, fault)
    return write_envelope(version, inner_xml(envelope.body), "".join(map(xml.serialize, envelope.header_blocks)))


def inner_xml(element: Element) -> str:
    """The elements in this one or, if there are none, its text."""
    return "".join(map(xml.serialize, element.iterchildren("*"))) or xml.escape((element.text or "").strip())


def _code_at(fault: Element, path: str) -> str:
    return (fault.findtext(path) or "").strip().rpartition(":")[2]
