"""Turns a SOAP request into a message for the gate and the intake."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from flows.delivery.answers import Answer
from flows.delivery.incoming import Incoming
from flows.delivery.intake import deliver
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.doors.admission import let_in
from flows.doors.http import WRONG_METHOD, read_body, turn_away
from flows.doors.request import Request
from flows.doors.soap import PREFIX, wsdl, wsse
from flows.doors.soap.replies import as_soap, unreadable
from flows.engine.errors import FlowError
from flows.message import soap
from flows.message.errors import MessageError
from flows.message.media import media_of
from flows.message.schemas.schema import HEAVY_BYTES
from flows.message.wsdl.contract import Contract
from flows.message.wsdl.forms import Form
from tenants.gate import NOT_FOUND, STOPPING, Refusal, credential

Result = TypeVar("Result")


class _Read(NamedTuple):
    """`form` is that of its answer, if the operation has one."""

    version: soap.Version
    body: bytes
    content_type: str
    form: Form | None = None
    rejection: FlowError | None = None


async def handle(node: Node, request: Request) -> Answer:
    tenant, _, name = request.path[len(PREFIX) :].removesuffix("/").partition("/")
    if request.method in ("GET", "HEAD") and (file := wsdl.asked_for(request.query)) is not None:
        return await wsdl.serve(node, request, tenant, name, file)

    key = credential(request.authorization) or await wsse.key_in_body(node, tenant, name, request)
    # A key that is in the body may have been cut off with it.
    is_cut_off = request.incomplete and node.stopping.is_set() and not key
    flow = STOPPING if is_cut_off else _let_in(node, key, tenant, name, request.size)
    if isinstance(flow, Refusal):
        return turn_away(node, tenant, name, "soap", flow, request)
    if request.method != "POST":
        answer = turn_away(node, tenant, name, "soap", WRONG_METHOD, request)
        if answer.status == 405:
            answer.headers.append(("Allow", "POST"))
        return answer

    body = await read_body(node, flow, request)
    if isinstance(body, Refusal):
        return turn_away(node, tenant, name, "soap", body, request)
    has_token = flow.program.auth.scheme == "wsse"
    read = await _by_size(body, _read, flow.program.soap, body, request.content_type, has_token)
    incoming = Incoming("soap", read.content_type, read.body, request.headers, "POST", request.path, request.query)
    answer = await deliver(node, flow, incoming, (key,) if key else (), read.rejection)
    return await _by_size(answer.body, as_soap, answer, read.version, read.form, read.rejection)


def _let_in(node: Node, key: str | None, tenant: str, name: str, size: int | None) -> ReadyFlow | Refusal:
    """To this door, a flow without `soap` is no flow at all."""
    flow = node.snapshot.flows.get(f"{tenant}/{name}")
    if flow is None or flow.program.soap is not None:
        return let_in(node, key, tenant, name, size)
    return node.unavailable() or node.gate.admit(node.snapshot.directory, key, tenant, name, None, size) or NOT_FOUND


def _read(contract: Contract, body: bytes, content_type: str, has_token: bool) -> _Read:
    version, media = soap.version_for(content_type), media_of(content_type)
    try:
        if media.name == "multipart/related":
            raise MessageError("attachments (MTOM, SwA) are not supported; send the envelope alone")
        envelope = soap.read_envelope(body, content_type)
        version, payload = envelope.version, envelope.payload
        form = contract.answer_to("" if payload is None else payload.tag)
    except MessageError as cause:
        # A key that cannot be taken out must not reach a fault sequence, which might send it on.
        return _Read(version, b"" if has_token else body, content_type, None, unreadable(cause))
    if media.format != "xml":
        content_type = version.media_type + (f"; charset={media.charset}" if media.charset else "")
    if has_token and (stripped := wsse.without_token(envelope)):
        body, content_type = stripped, soap.with_utf_8(content_type)
    return _Read(version, body, content_type, form)


async def _by_size(content: bytes, work: Callable[..., Result], *arguments: object) -> Result:
    """Work on a large body leaves the event loop."""
    return await asyncio.to_thread(work, *arguments) if len(content) > HEAVY_BYTES else work(*arguments)
