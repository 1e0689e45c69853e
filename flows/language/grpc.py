"""The four `grpc_` keys, which together name one method of a proto."""

from typing import TYPE_CHECKING

from flows.language.document import parse_document
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.findings import Span
from flows.language.nodes import Entry, Node
from flows.language.readers.base import AlreadyReported, Reader, Type, Values, either
from flows.language.readers.plain import matching, text_of
from flows.language.source import Source
from flows.language.workspace import relative_name

if TYPE_CHECKING:
    from flows.message.proto.contract import Contract, Method

GRPC_KEYS = ("grpc_proto", "grpc_package", "grpc_service", "grpc_method")
_OWN_SERVICES = ("grpc.health.v1.Health", "grpc.reflection.v1.", "grpc.reflection.v1alpha.")
_MOST_PROBLEMS = 20


def _proto(node: Node, reader: Reader) -> "Contract":
    # Few flows need these, and protobuf is slow to import.
    from flows.message.proto.contract import compile_proto
    from flows.message.proto.protoc import ProtoError

    try:
        return compile_proto(relative_name(text_of(node, "the name of a .proto file")), reader.files.read)
    except ProtoError as error:
        for problem in error.problems[:_MOST_PROBLEMS]:
            reader.source.error(node, f"`grpc_proto`: {problem}")
        raise AlreadyReported from error


PROTO = Type("file", _proto)
PACKAGE = matching("name", r"(\w+(\.\w+)*)?", 'the proto\'s package, such as shop.v1, or "" if it has none')
PROTO_NAME = matching("name", r"\w+", "a name as the proto has it, without its package")


def read_method(values: Values, entries: dict[str, Entry], source: Source) -> "Method | None":
    """None if the flow has no gRPC door, or once the reason why it cannot have one has been reported."""
    given = [name for name in GRPC_KEYS if name in entries]
    if given and (missing := [name for name in GRPC_KEYS if name not in given]):
        source.error(entries[given[0]].key, f"the four grpc keys go together; add {either(missing, 'and')}")
    if any(name not in values for name in GRPC_KEYS):
        return None
    if values["auth"].kind == "signature":
        source.error(entries["auth"].value, "a gRPC call carries a key and no signature, so it would pass unchecked")
    contract, package, service, method = (values[name] for name in GRPC_KEYS)
    known = [full_name.rpartition(".")[::2] for full_name in contract.services]
    full_name = _full_name(package, service)

    def lacks(key: str, owner: str, what: str, choices: list[str]) -> bool:
        if values[key] not in choices:
            shown = [each or '""' for each in sorted(set(choices))]
            hint = suggestion(values[key], shown) or f"; expected {either(shown[:12])}" if shown else ""
            source.error(entries[key].value, f"`{key}`: {owner} has no {what} `{excerpt(values[key])}`{hint}")
        return values[key] not in choices

    if (
        lacks("grpc_package", "the proto", "service in the package", [each for each, _ in known])
        or lacks("grpc_service", "the package", "service", [name for each, name in known if each == package])
        or lacks("grpc_method", full_name, "method", list(contract.services[full_name].methods_by_name))
    ):
        return None
    if full_name.startswith(_OWN_SERVICES):
        source.error(entries["grpc_service"].value, f"Farend itself answers {full_name}")
    return contract.method(full_name, method)


def claimed_path(text: str | bytes) -> tuple[str, Span] | None:
    """The method that a flow's frontmatter names, and where. Nothing is compiled, so a broken flow has one too."""
    document = parse_document(text, only_frontmatter=True)
    entries = document.frontmatter.entries
    if any(name not in entries for name in GRPC_KEYS):
        return None
    package, service, method = (entries[name].value for name in GRPC_KEYS[1:])
    return f"/{_full_name(package.text, service.text)}/{method.text}", document.source.span(method)


def _full_name(package: str, service: str) -> str:
    return f"{package}.{service}" if package else service
