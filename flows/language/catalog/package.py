"""Reads a package of filters, and runs its fixtures."""

from functools import partial

from flows.language.catalog import keys
from flows.language.catalog.model import Package
from flows.language.expressions.compiler import Filter, compile_filter
from flows.language.expressions.errors import ExpressionError, suggestion
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Reader, Type
from flows.language.readers.plain import elements, map_of, text_of
from flows.message import json


def read_package(root: Node, reader: Reader) -> Package | None:
    values = reader.read_keys(root.entries, keys.PACKAGE_KEYS, root, "a package")
    filters = {}
    if "filters" in values:
        filters = reader.read(values["filters"], map_of(Type("filter", _filter), keys.IDENTIFIER), "filters", {})
    for node in () if reader.source.failed else values.get("fixtures", ()):
        reader.read(node, Type("fixture", partial(_fixture, filters)), "fixtures")
    if reader.source.failed:
        return None
    return Package(values["namespace"], values["version"], filters, values.get("description", ""))


def _filter(node: Node, reader: Reader) -> Filter:
    compiled = compile_filter(text_of(node, "a filter, such as `(net, rate) => net * rate`"))
    for mistake in compiled.mistakes:
        reader.source.error(node.locate(reader.source.text, mistake.offset, mistake.end), mistake.message)
    return compiled


def _fixture(filters: dict[str, Filter], node: Node, reader: Reader) -> None:
    values = reader.read_map(node, keys.FILTER_FIXTURE_KEYS)
    name, arguments = values["filter"], [each.value for each in elements(values["arguments"])]
    if name not in filters:
        raise Invalid(f"the package has no filter `{name}`{suggestion(name, filters)}", node.entries["filter"].value)
    if len(arguments) != len(filters[name].parameters):
        raise Invalid(f"`{name}` takes ({', '.join(filters[name].parameters)})", values["arguments"])
    try:
        given = json.encode(filters[name](*arguments))
    except ExpressionError as error:
        raise Invalid(f"`{name}` fails: {error}") from error
    if json.decode(given) != values["gives"].value:
        raise Invalid(f"`{name}` gives {given.decode()}", values["gives"])
