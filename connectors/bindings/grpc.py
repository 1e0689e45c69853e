"""The `grpc` kind: each action is a method of a stored proto."""

import ssl

from connectors.bindings.base import Input, failure_reply
from connectors.bindings.files import FileBinding, check_action_names
from connectors.connection import ConnectionView
from connectors.context import Context
from connectors.grpc import methods
from connectors.http.connection import too_large
from connectors.http.request import split_url
from connectors.wire import ActionFailed, AnswerUnusable, NotAllowed, OutboundRequest, Reply
from flows.language.catalog.model import Manifest
from flows.language.expressions.errors import suggestion
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, Values, table
from flows.language.readers.plain import LABEL, REFERENCE, map_of, matching
from flows.language.workspace import relative_name
from flows.message import json
from flows.message.body import JSON
from flows.message.errors import MessageError
from flows.message.proto.contract import Contract, Method, compile_proto
from flows.message.proto.reading import Allowance, TooManyFields

_ACTION_KEYS = table(
    Key("method", REFERENCE, "The method, as `PACKAGE.SERVICE/METHOD`.", required=True),
    Key(
        "idempotency_header",
        matching("name", "[0-9a-z_.-]+", "a metadata name in lower case"),
        "The metadata that carries the key of a `keyed` action.",
        default="idempotency-key",
    ),
)
_ACTION = Type("map", lambda node, reader: reader.read_map(node, _ACTION_KEYS), keys=_ACTION_KEYS)
KEYS = table(
    Key("proto", LABEL, "The .proto file, beside the binding.", required=True),
    Key("actions", map_of(_ACTION), "The method of each action.", required=True),
)


class GrpcBinding(FileBinding):
    """The journal, the ledger and flow tests see both messages as JSON."""

    def __init__(self, manifest: Manifest, values: Values, by_action: dict[str, Method]) -> None:
        super().__init__(manifest, values)
        self._methods = by_action
        self._key_headers = {name: action["idempotency_header"] for name, action in values["actions"].items()}

    def unsupported(self, name: str) -> str | None:
        return None if name in self._methods else f"the grpc binding of `{self.manifest.name}` has no `{name}`"

    def key_header(self, action: str) -> str | None:
        return self._key_headers[action]

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        method = self._methods[action]
        methods.messages_of(method, input)  # what does not fit is refused before the ledger notes an intent
        url = self.base_url(connection).rstrip("/") + method.path
        return OutboundRequest("GRPC", url, [("content-type", JSON)], json.encode(input))

    async def send(self, action: str, input: Input, request: OutboundRequest, context: Context) -> Reply:
        from connectors.grpc import client

        method = self._methods[action]
        messages = methods.messages_of(method, input)

        async def send(signed: OutboundRequest, _: ssl.SSLContext | None) -> Reply:
            origin, target = split_url(signed.url)
            if target != method.path:
                raise NotAllowed("a gRPC address has no path or query, only http:// or https://, a host and a port")
            try:
                received = await client.call(origin, method, messages, signed.headers, context)
            except ActionFailed as failed:
                reply = failure_reply(failed)
                # A 401 is what makes an OAuth 2 connection renew its token.
                return Reply(401, reply.headers, reply.body) if failed.code == "UNAUTHENTICATED" else reply
            return Reply(200, [("content-type", JSON)], _as_json(method, received, context.ceiling))

        return await context.connection.credentials.send(request, context, send)


def _as_json(method: Method, received: list[bytes], ceiling: int) -> bytes:
    allowance = Allowance(ceiling // 4)  # no field takes fewer bytes in JSON
    try:
        values = [method.response.read(message, allowance) for message in received]
        raw = json.encode(values if method.server_streaming else values[0])
    except TooManyFields as error:
        raise too_large(200, ceiling) from error
    except MessageError as error:
        raise AnswerUnusable(f"the far end's answer is damaged: {error}", 200) from error
    if len(raw) > ceiling:
        raise too_large(200, ceiling)
    return raw


def make(manifest: Manifest, values: Values, reader: Reader, root: Node) -> GrpcBinding:
    check_action_names(root, manifest, reader)
    try:
        contract = compile_proto(relative_name(values["proto"]), reader.files.read)
    except MessageError as error:
        raise Invalid(str(error).replace("the flow", "the binding"), root.entries["proto"].value) from error
    by_action = {name: _method(contract, action["method"]) for name, action in values["actions"].items()}
    return GrpcBinding(manifest, values, by_action)


def _method(contract: Contract, node: Node) -> Method:
    service, _, name = node.text.removeprefix("/").rpartition("/")
    try:
        method = contract.method(service, name)
    except KeyError:
        known = [f"{full}/{each}" for full, found in contract.services.items() for each in found.methods_by_name]
        raise Invalid(f"the proto has no method `{node.text}`{suggestion(node.text, known)}", node) from None
    if problem := methods.why_not(method):
        raise Invalid(f"the method `{node.text}` cannot be called: {problem}", node)
    return method
