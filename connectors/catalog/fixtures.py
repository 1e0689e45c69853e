"""Runs a binding's fixtures. Nothing is sent: a fixture says what the request is, and what the reply would be."""

from functools import partial

from connectors.bindings.base import Binding
from connectors.connection import ConnectionView
from connectors.wire import WireError
from flows.language.catalog.keys import MEMBER, NODE, record
from flows.language.expressions.errors import ExpressionError
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, table
from flows.language.readers.plain import DATA, DATA_MAP, TEXT, elements
from flows.message import json
from flows.message.body import Body
from flows.message.values import Value

_REQUEST_KEYS = table(
    Key("method", TEXT, "Its method."),
    Key("url", TEXT, "Its whole address."),
    Key("body", DATA, "Its body, as data or as text."),
)
_KEYS = table(
    Key("action", MEMBER, "The action to call.", required=True),
    Key("connection", DATA_MAP, "The fields of the connection."),
    Key("base_url", TEXT, "The base address of the connection."),
    Key("input", DATA_MAP, "The arguments."),
    Key("request", record(_REQUEST_KEYS), "What must be sent."),
    Key("reply", DATA, "The body of the answer: data, or the text of an XML document.", needs=("output",)),
    Key("output", NODE, "What the action must give.", needs=("reply",)),
)


def run_fixtures(root: Node, binding: Binding, reader: Reader) -> None:
    for node in elements(root.entries["fixtures"].value) if "fixtures" in root.entries else ():
        reader.read(node, Type("fixture", partial(_run, binding)), "fixtures")


def _run(binding: Binding, node: Node, reader: Reader) -> None:
    values, manifest = reader.read_map(node, _KEYS), binding.manifest
    name = values["action"]
    if name not in manifest.actions or binding.unsupported(name):
        raise Invalid(f"the binding has no action `{name}`", node.entries["action"].value)
    spec = manifest.actions[name]
    input = spec.input.completed(values.get("input", {}))
    if failures := spec.input.failures(input):
        raise Invalid(f"the input does not fit: {failures[0]}")
    fields = manifest.field_defaults | values.get("connection", {})
    connection = ConnectionView(manifest.name, fields=fields, base_url=values.get("base_url", ""))
    try:
        if expected := values.get("request"):
            request = binding.request(name, input, connection)
            body = Body.of_bytes(request.body or b"", dict(request.headers).get("content-type", ""))
            as_written = body.text if isinstance(expected.get("body"), str) else body.value
            made = {"method": request.method, "url": request.url, "body": as_written}
            for key, (_, wanted) in node.entries["request"].value.entries.items():
                _compare(f"the request's {key}", made[key], wanted)
        if "reply" in values and "output" in values:
            is_xml = isinstance(values["reply"], str) and values["reply"].lstrip().startswith("<")
            result = binding.result(name, Body.of_value(values["reply"], "application/xml" if is_xml else None))
            _compare("the result", spec.output.checker.check(result).value, values["output"])
    except (ExpressionError, WireError) as error:
        raise Invalid(str(error)) from error


def _compare(what: str, made: Value, wanted: Node) -> None:
    text = json.encode(made)
    if json.decode(text) != wanted.value:
        raise Invalid(f"{what} is {text.decode()}", wanted)
