"""The HTTP door: /in/TENANT/FLOW."""

import time
from collections.abc import Awaitable

from flows.delivery.answers import Answer, refused
from flows.delivery.incoming import Incoming
from flows.delivery.intake import deliver
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.doors.admission import let_in, without_token
from flows.doors.request import Request
from tenants import signatures
from tenants.gate import NOT_FOUND, Refusal, credential

PREFIX = "/in/"
NO_SUCH_PATH = Refusal(404, "not_found", "The address does not fit this flow's path.")
WRONG_METHOD = Refusal(405, "method", "This flow does not take this method.")


async def handle(node: Node, request: Request) -> Answer:
    # With its escapes, so that an encoded slash stays inside its segment.
    tenant, _, rest = request.path[len(PREFIX) :].partition("/")
    name, slash, suffix = rest.partition("/")
    key = credential(request.authorization)
    flow = let_in(node, key, tenant, name, request.size)
    if isinstance(flow, Refusal):
        return turn_away(node, tenant, name, "http", flow, request)
    program = flow.program
    params = program.path.match(slash + suffix) if program.path else None if suffix else {}
    if params is None or request.method not in program.methods:
        if flow.policy.auth == "signature":
            await read_body(node, flow, request)  # Only one who signed it is told what is wrong.
        answer = turn_away(node, tenant, name, "http", NO_SUCH_PATH if params is None else WRONG_METHOD, request)
        if answer.status == 405:
            answer.headers.append(("Allow", ", ".join(program.methods)))
        return answer
    body = await read_body(node, flow, request)
    if isinstance(body, Refusal):
        return turn_away(node, tenant, name, "http", body, request)
    incoming = Incoming(
        "http", request.content_type, body, request.headers, request.method, request.path, request.query, params
    )
    rejection = await without_token(flow, incoming) if program.auth.scheme else None
    return await deliver(node, flow, incoming, (key,) if key else (), rejection)


def read_body(node: Node, flow: ReadyFlow, request: Request) -> Awaitable[bytes | Refusal]:
    """The inflated body, once any signature on its raw bytes has been checked."""
    reading = request.read(node.gate, flow.policy.max_size)
    return _opened(node, flow, request, reading) if request.encoding or flow.policy.auth == "signature" else reading


async def _opened(node: Node, flow: ReadyFlow, request: Request, raw: Awaitable[bytes | Refusal]) -> bytes | Refusal:
    body = await raw
    if isinstance(body, Refusal):
        return body
    if flow.policy.auth == "signature" and (refusal := _check_signature(node, flow, request, body)):
        return refusal
    return await request.inflated(node.gate, body)


def turn_away(
    node: Node, tenant: str, name: str, door: str, refusal: Refusal, request: Request | None = None
) -> Answer:
    """With a `request`, a signed flow looks like no flow to a caller who has neither its signature nor its key."""
    node.count_refusal(tenant, name, door, refusal)
    flow = node.snapshot.flows.get(f"{tenant}/{name}")
    if request and not request.signed and flow and flow.policy.auth == "signature" and refusal.status < 500:
        if_absent = node.gate.admit(
            node.snapshot.directory, credential(request.authorization), tenant, name, None, None
        )
        refusal = if_absent if if_absent and if_absent is not NOT_FOUND else refusal
    answer = refused(refusal)
    if refusal.status == 401:
        answer.headers += [("WWW-Authenticate", "Bearer"), ("WWW-Authenticate", 'Basic realm="Farend"')]
    return answer


def _check_signature(node: Node, flow: ReadyFlow, request: Request, body: bytes) -> Refusal | None:
    auth = flow.program.auth
    headers = dict(request.headers, authorization=request.authorization or "")
    verified = signatures.verify(auth.scheme, auth.options, flow.tenant.config[auth.secret], headers, body, time.time())
    request.signed = verified
    hidden = {*signatures.SIGNATURE_HEADERS, str(auth.options.get("header", "")).lower()}
    request.headers = [pair for pair in request.headers if pair[0] not in hidden]
    return node.gate.admit_signed(flow.tenant.slug, flow.name, flow.policy, verified)
