"""The HTTP door: /in/TENANT/FLOW."""

import asyncio
import time

from flows.delivery.answers import Answer, refused
from flows.delivery.bracket import deliver
from flows.delivery.incoming import Incoming
from flows.delivery.node import Node
from flows.delivery.snapshot import ReadyFlow
from flows.doors.admission import let_in
from flows.doors.asgi import Head, Receive, Scope, Upload
from tenants import signatures
from tenants.gate import NOT_FOUND, Refusal, credential

PREFIX = "/in/"
NO_SUCH_PATH = Refusal(404, "not_found", "The address does not fit this flow's path.")
WRONG_METHOD = Refusal(405, "method", "This flow does not take this method.")


async def handle(node: Node, scope: Scope, receive: Receive) -> Answer:
    # The raw path, so that an encoded slash stays inside its segment.
    path = scope["raw_path"].decode()
    tenant, _, rest = path[len(PREFIX) :].partition("/")
    name, slash, suffix = rest.partition("/")
    head = Head(scope)
    key = credential(head.authorization)
    flow = let_in(node, key, tenant, name, head.size)
    if isinstance(flow, Refusal):
        return turn_away(node, tenant, name, "http", flow, head)
    program = flow.program
    params = program.path.match(slash + suffix) if program.path else None if suffix else {}
    upload = Upload(node.gate)
    try:
        if params is None or scope["method"] not in program.methods:
            if flow.policy.auth == "signature":
                await read_body(node, flow, head, upload, receive)  # Only one who signed it is told what is wrong.
            answer = turn_away(node, tenant, name, "http", NO_SUCH_PATH if params is None else WRONG_METHOD, head)
            if answer.status == 405:
                answer.headers.append(("Allow", ", ".join(program.methods)))
            return answer
        body = await read_body(node, flow, head, upload, receive)
        if isinstance(body, Refusal):
            return turn_away(node, tenant, name, "http", body, head)
        query = scope["query_string"].decode(errors="replace")
        incoming = Incoming("http", head.content_type, body, head.headers, scope["method"], path, query, params)
        rejection = None
        if program.auth.scheme == "wsse":
            from flows.doors.soap import wsse  # few flows need it

            rejection = await asyncio.to_thread(wsse.take_token_out, incoming)
        return await deliver(node, flow, incoming, (key,) if key else (), rejection)
    finally:
        upload.release()


async def read_body(node: Node, flow: ReadyFlow, head: Head, upload: Upload, receive: Receive) -> bytes | Refusal:
    """The inflated body, once any signature on its raw bytes has been checked."""
    body = await upload.read(receive, head, flow.policy.max_size)
    if isinstance(body, Refusal):
        return body
    if flow.policy.auth == "signature" and (refusal := _check_signature(node, flow, head, body)):
        return refusal
    return await upload.inflated(body, head, flow.policy.max_size) if head.encoding else body


def turn_away(node: Node, tenant: str, name: str, door: str, refusal: Refusal, head: Head | None = None) -> Answer:
    """With a `head`, a signed flow looks like no flow at all to a caller who has neither its signature nor its key."""
    node.count_refusal(tenant, name, door, refusal)
    flow = node.snapshot.flows.get(f"{tenant}/{name}")
    if head and not head.signed and flow and flow.policy.auth == "signature" and refusal.status < 500:
        if_absent = node.gate.admit(node.snapshot.directory, credential(head.authorization), tenant, name, None, None)
        refusal = if_absent if if_absent and if_absent is not NOT_FOUND else refusal
    answer = refused(refusal)
    if refusal.status == 401:
        answer.headers += [("WWW-Authenticate", "Bearer"), ("WWW-Authenticate", 'Basic realm="Farend"')]
    return answer


def _check_signature(node: Node, flow: ReadyFlow, head: Head, body: bytes) -> Refusal | None:
    auth = flow.program.auth
    headers = dict(head.headers, authorization=head.authorization or "")
    verified = signatures.verify(auth.scheme, auth.options, flow.tenant.config[auth.secret], headers, body, time.time())
    head.signed = verified
    hidden = {*signatures.SIGNATURE_HEADERS, str(auth.options.get("header", "")).lower()}
    head.headers = [pair for pair in head.headers if pair[0] not in hidden]
    return node.gate.admit_signed(flow.tenant.slug, flow.name, flow.policy, verified)
