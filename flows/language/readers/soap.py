"""The `soap` key."""

from flows.language.nodes import Node
from flows.language.readers.base import Key, Reader, Type, Values, table, unexpected
from flows.language.readers.plain import matching, text_of
from flows.language.workspace import relative_name


def _file_name(node: Node, _: Reader) -> str:
    return relative_name(text_of(node, "the name of a WSDL file"))


SOAP_KEYS = table(
    Key(
        "operation",
        matching("name", r"[A-Za-z_][A-Za-z0-9_.-]{0,99}", "a name such as PlaceOrder"),
        "The operation's name. Without it, the first element of an `.xsd` schema, or the flow's name with `_` for `-`.",
    ),
    Key(
        "namespace",
        matching("URI", r"[A-Za-z][A-Za-z0-9+.-]*:[A-Za-z0-9_.~:/?#@!$&()*+,;=-]+", "a URI such as urn:example:orders"),
        "The WSDL's namespace, if not `urn:farend:TENANT:FLOW`.",
    ),
    Key(
        "wsdl",
        Type("file", _file_name),
        "A WSDL to serve in place of a generated one.",
        excludes=("operation", "namespace"),
    ),
)


def _soap(node: Node, reader: Reader) -> Values | None:
    if node.kind == "map":
        return reader.read_map(node, SOAP_KEYS)
    if node.kind != "scalar" or not isinstance(node.value, bool):
        raise unexpected(node, "`true`, `false`, or a map with `operation` and `namespace`, or with `wsdl`")
    return {} if node.value else None


SOAP = Type("boolean or map", _soap, keys=SOAP_KEYS)
