"""The HTTP door: /in/TENANT/FLOW."""

import time

from flows.delivery.answers import Answer, refused
from flows.delivery.bracket import deliver
from flows.delivery.incoming import Incoming
from flows.delivery.node import Node
from flows.delivery.snapshot import ReadyFlow
from flows.doors.admission import let_in
from flows.doors.asgi import Head, Receive, Scope, Upload
from tenants import signatures
from tenants.gate import Refusal, credential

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
        return turn_away(node, tenant, name, "http", flow)
    program = flow.program
    params = program.path.match(slash + suffix) if program.path else None if suffix else {}
    if params is None:
        return turn_away(node, tenant, name, "http", NO_SUCH_PATH)
    if scope["method"] not in program.methods:
        answer = turn_away(node, tenant, name, "http", WRONG_METHOD)
        answer.headers.append(("Allow", ", ".join(program.methods)))
        return answer

    upload = Upload(node.gate)
    try:
        body = await read_body(node, flow, head, upload, receive)
        if isinstance(body, Refusal):
            return turn_away(node, tenant, name, "http", body)
        query = scope["query_string"].decode(errors="replace")
        incoming = Incoming("http", head.content_type, body, head.headers, scope["method"], path, query, params)
        return await deliver(node, flow, incoming, (key,) if key else ())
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


def turn_away(node: Node, tenant: str, name: str, door: str, refusal: Refusal) -> Answer:
    node.count_refusal(tenant, name, door, refusal)
    answer = refused(refusal)
    if refusal.status == 401:
        answer.headers += [("WWW-Authenticate", "Bearer"), ("WWW-Authenticate", 'Basic realm="Farend"')]
    return answer


def _check_signature(node: Node, flow: ReadyFlow, head: Head, body: bytes) -> Refusal | None:
    auth = flow.program.auth
    headers = dict(head.headers, authorization=head.authorization or "")
    verified = signatures.verify(auth.scheme, auth.options, flow.tenant.config[auth.secret], headers, body, time.time())
    hidden = {*signatures.SIGNATURE_HEADERS, str(auth.options.get("header", "")).lower()}
    head.headers = [pair for pair in head.headers if pair[0] not in hidden]
    return node.gate.admit_signed(flow.tenant.slug, flow.name, flow.policy, verified)
