"""The keys by which a flow names connectors."""

from flows.language.catalog.keys import LEAST_VERSION, MEMBER_PATTERN, NAMESPACE_PATTERN
from flows.language.nodes import Node
from flows.language.readers.base import Reader, Type
from flows.language.readers.plain import map_of, matching, with_node

_VERSIONS = map_of(LEAST_VERSION)


def _requires(node: Node, reader: Reader) -> bool:
    for name, wanted in _VERSIONS.read(node, reader).items():
        resolve = Type("version", lambda *_, name=name, wanted=wanted: reader.resolver.entry(name, wanted))
        reader.read(node.entries[name].value, resolve)
    return True


ACTION = with_node(matching("action", rf"{NAMESPACE_PATTERN}\.{MEMBER_PATTERN}", "CONNECTOR.ACTION, such as sql.query"))
TRIGGER = with_node(
    matching("trigger", rf"{NAMESPACE_PATTERN}\.{MEMBER_PATTERN}", "CONNECTOR.TRIGGER, such as amqp.received")
)
REQUIRES = Type("map of versions", _requires)
