"""The `soap` kind: each action is an operation of a stored WSDL."""

import ssl
from collections.abc import Awaitable

from connectors.bindings.base import Input
from connectors.bindings.files import FileBinding, check_action_names
from connectors.connection import ConnectionView
from connectors.context import Context
from connectors.soap import envelopes
from connectors.soap.checking import Checker
from connectors.soap.description import Description, Operation, Port
from connectors.soap.security import SIGNING_FIELDS, Security, why_no_signatures
from connectors.wire import ActionFailed, OutboundRequest, Reply
from flows.language.catalog.model import Manifest
from flows.language.expressions.errors import suggestion
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, Values, table
from flows.language.readers.plain import BOOLEAN, LABEL, REFERENCE, choice, map_of
from flows.language.workspace import relative_name
from flows.message import soap
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.wsdl import documents

_VERSIONS = {version.name: version for version in (soap.SOAP_11, soap.SOAP_12)}
_ACTION_KEYS = table(Key("operation", REFERENCE, "The operation's name in the WSDL.", required=True))
_WSSE_KEYS = table(
    Key("username_token", choice("text", "digest"), "Sends the connection's username and password in the envelope."),
    Key("signature", BOOLEAN, "Signs each request with the connection's `signing_key` and `signing_certificate`."),
)
_ACTION = Type("map", lambda node, reader: reader.read_map(node, _ACTION_KEYS)["operation"], keys=_ACTION_KEYS)
_WSSE = Type("map", lambda node, reader: Security(**reader.read_map(node, _WSSE_KEYS)), keys=_WSSE_KEYS)
KEYS = table(
    Key("wsdl", LABEL, "The WSDL file, beside the binding.", required=True),
    Key("port", LABEL, "The WSDL's port. It is needed if there are several."),
    Key("soap_version", choice(*_VERSIONS), "Replaces the port's version of SOAP."),
    Key("wsse", _WSSE, "WS-Security."),
    Key("actions", map_of(_ACTION), "The operation of each action.", required=True),
)


class SoapBinding(FileBinding):
    def __init__(
        self, manifest: Manifest, values: Values, port: Port, operations: dict[str, Operation], checker: Checker
    ) -> None:
        super().__init__(manifest, values)
        self._version = _VERSIONS.get(values.get("soap_version", ""), port.version)
        self._security: Security = values.get("wsse", Security())
        self._operations = operations
        self._checker = checker

    def unsupported(self, name: str) -> str | None:
        if name not in self._operations:
            return f"the soap binding of `{self.manifest.name}` has no `{name}`"
        return why_no_signatures() if self._security.signature else None

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        operation = self._operations[action]
        body = envelopes.write(self._version, operation.request, input, self._checker)
        return OutboundRequest(
            "POST", self.base_url(connection), envelopes.http_headers(self._version, operation.action), body
        )

    async def send(self, action: str, input: Input, request: OutboundRequest, context: Context) -> Reply:
        security = self._security
        if security == Security():
            return await context.http(request)

        def secured(sent: OutboundRequest, tls: ssl.SSLContext | None) -> Awaitable[Reply]:
            # A password that travels in the envelope, perhaps only as a digest, must not go as Basic too.
            headers = request.headers if security.username_token else sent.headers
            body = security.apply(sent.body or b"", context.connection.secrets)
            return context.bare_http(OutboundRequest(sent.method, sent.url, headers, body), tls)

        return await context.connection.credentials.send(request, context, secured)

    def refusal(self, action: str, reply: Reply) -> ActionFailed | None:
        if fault := soap.read_fault(reply.body, reply.header("content-type") or ""):
            return ActionFailed(fault.full_code, fault.reason, wider=fault.code)
        return super().refusal(action, reply)

    def result(self, action: str, body: Body) -> Body:
        answer = self._operations[action].answer
        if answer is None:
            return Body.of_value({})
        return Body.of_value(envelopes.read(answer, soap.read_envelope(body.raw, body.content_type)))


def make(manifest: Manifest, values: Values, reader: Reader, root: Node) -> SoapBinding:
    def where(key: str) -> Node:
        return root.entries[key].value if key in root.entries else root

    check_action_names(root, manifest, reader)
    _check_credentials(manifest, values.get("wsse", Security()), where("wsse"))
    try:
        files = documents.load(relative_name(values["wsdl"]), reader.files.read)
        port = _port(Description(files).ports, values.get("port"), where("port"))
        operations = {name: _operation(port, node) for name, node in values["actions"].items()}
        return SoapBinding(manifest, values, port, operations, Checker(files, operations.values()))
    except MessageError as error:
        raise Invalid(str(error).replace("the flow", "the binding"), where("wsdl")) from error


def _port(ports: dict[str, Port], name: str | None, where: Node) -> Port:
    if name is None and len(ports) == 1:
        return next(iter(ports.values()))
    if name is None or name not in ports:
        raise Invalid(f"`port` must be one of the WSDL's: {', '.join(ports) or 'it has none'}", where)
    return ports[name]


def _operation(port: Port, node: Node) -> Operation:
    if node.text in port.left_out:
        raise Invalid(f"the operation `{node.text}` cannot be called: {port.left_out[node.text]}", node)
    if node.text not in port.operations:
        raise Invalid(f"{port.name} has no operation `{node.text}`{suggestion(node.text, port.operations)}", node)
    return port.operations[node.text]


def _check_credentials(manifest: Manifest, security: Security, where: Node) -> None:
    if security.username_token and manifest.auth.type != "basic":
        raise Invalid("`username_token` needs `auth: { type: basic }` in the manifest", where)
    for name in SIGNING_FIELDS if security.signature else ():
        field = manifest.connection.get(name)
        if field is None or not (field.required and field.sensitive):
            raise Invalid(f"`signature` needs the connection field `{name}`, required and sensitive", where)
