"""Turns a delivery's answer into an envelope of the request's version."""

from http.client import responses

from flows.delivery.answers import PROBLEM, Answer
from flows.engine.errors import FlowError
from flows.message import soap, xml
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.media import media_of
from flows.message.soap import Fault, Version
from flows.message.wsdl.forms import Form

_NAMESPACE = "urn:farend:fault"
_PROBLEM = Form(_NAMESPACE, "problem", inner_namespace=_NAMESPACE)
_HANDLED = Form(_NAMESPACE, "answer", inner_namespace=_NAMESPACE)


def as_soap(answer: Answer, version: Version, form: Form | None, rejection: FlowError | None) -> Answer:
    if answer.outcome == "refused":
        return answer
    headers = [(name, value) for name, value in answer.headers if name.lower() != "content-type"]
    try:
        status, content_type, body = _reply(answer, version, form, rejection)
    except MessageError as error:
        reason = f"The outcome is `{answer.outcome}`, but the answer cannot be put in an envelope: {error}"
        status, content_type, body = _fault(version, Fault(version.server, reason))
    return Answer(answer.outcome, status, headers, content_type, body, answer.delivery)


def _reply(answer: Answer, version: Version, form: Form | None, rejection: FlowError | None) -> tuple[int, str, bytes]:
    failed = answer.status >= 400
    if not failed and (form is None or answer.status in (202, 204)):
        return 202, "", b""  # to SOAP clients, this is how "no answer" is said, and 204 is an error
    if not failed and soap.is_plain_envelope(answer.body, version):
        return 200, _label(answer, version), answer.body
    value = Body.of_bytes(answer.body, answer.content_type).value
    content = None
    if isinstance(value, xml.Nodes):
        envelope = soap.envelope_of(value.element)
        if envelope is not None and (envelope.fault or not failed):
            return _passed_on(answer, envelope, version)
        content = value.serialized() if envelope is None else soap.inner_xml(envelope.body)
    if form is not None and not failed:
        payload = form.write(value) if content is None else form.around(value)
        return 200, version.content_type, soap.write_envelope(version, payload)

    # A client's fault is one that sending the same again cannot mend.
    is_final = answer.status < 500 and not any(name.lower() == "retry-after" for name, _ in answer.headers)
    code = version.client if is_final else version.server
    if rejection is not None and rejection.kind == "version":
        code = "VersionMismatch"
    if answer.content_type == PROBLEM and isinstance(value, dict) and isinstance(value.get("detail"), str):
        members = {name: value[name] for name in ("status", "kind", "step", "failures") if name in value}
        return _fault(version, Fault(code, value["detail"], _PROBLEM.write(members)))
    if isinstance(value, str):
        return _fault(version, Fault(code, value.strip()))
    detail = content or ("" if value is None else _HANDLED.write(value))
    return _fault(version, Fault(code, responses.get(answer.status, "Error"), detail))


def _passed_on(answer: Answer, envelope: soap.Envelope, version: Version) -> tuple[int, str, bytes]:
    status = _status(version, fault) if (fault := envelope.fault) else 200
    if envelope.version is not version:
        return status, version.content_type, soap.rewrite(envelope, version)
    return status, _label(answer, version), answer.body


def _label(answer: Answer, version: Version) -> str:
    charset = media_of(answer.content_type).charset or xml.declared_charset(answer.body)
    return f"{version.media_type}; charset={charset}" if charset else version.media_type


def _fault(version: Version, fault: Fault) -> tuple[int, str, bytes]:
    return _status(version, fault), version.content_type, soap.write_fault(version, fault)


def _status(version: Version, fault: Fault) -> int:
    return 400 if version is soap.SOAP_12 and fault.blames_client else 500


def unreadable(cause: MessageError) -> FlowError:
    kind = "version" if isinstance(cause, soap.VersionMismatch) else "unreadable"
    return FlowError(kind, f"the message cannot be read: {cause}", status=400, outcome="rejected")
