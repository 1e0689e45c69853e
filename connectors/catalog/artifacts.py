"""From files to a checked entry, and from an entry to one bundle and back.

A bundle is JSON, which loads many times faster than YAML, and holds each document as plain data.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any

from connectors.bindings.base import Binding
from connectors.bindings.files import read_binding
from connectors.catalog import python
from connectors.catalog.fixtures import run_fixtures
from flows.language.catalog.lookup import Unsupported
from flows.language.catalog.manifest import read_manifest
from flows.language.catalog.model import Entry, Manifest, Package
from flows.language.catalog.package import read_package
from flows.language.nodes import Entry as Pair
from flows.language.nodes import Node
from flows.language.readers.base import Reader
from flows.language.source import Source
from flows.language.workspace import Files
from flows.language.yaml import parse_yaml
from flows.message import json
from flows.message.values import Value

# What messages call it, its content, and how to read a file beside it.
BindingFile = tuple[str, str | bytes, Callable[[str], bytes | None]]
_IF_TOO_LARGE = "leave out what you do not use, or make several connectors of it"


class Refused(Exception):
    """Each of `lines` is one reason, as `file:line:column: message` where it has a place."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.lines = list(lines)
        super().__init__("; ".join(self.lines[:3]))


def read_artifact(label: str, content: str | bytes, bindings: Sequence[BindingFile] = ()) -> Entry:
    """A manifest with its bindings, or a package, checked for form and against its fixtures. Raises Refused."""
    reader = Reader(Source(content, _IF_TOO_LARGE))
    root = _root(reader.source, label)
    parsed = _content(root, reader, thorough=True)
    if parsed is None:
        raise _refusal(reader.source, label)
    made: dict[str, Binding] = {}
    bundled = []
    for binding_label, text, read_file in bindings:
        if isinstance(parsed, Package):
            raise Refused([f"{binding_label}: a package of filters has no binding"])
        reader = Reader(Source(text, _IF_TOO_LARGE), files=Files(read_file))
        node = _root(reader.source, binding_label)
        if binding := read_binding(node, reader, parsed):
            run_fixtures(node, binding, reader)
        if binding is None or reader.source.failed:
            raise _refusal(reader.source, binding_label)
        if made.setdefault(binding.kind, binding) is not binding:
            raise Refused([f"{binding_label}: there is already a binding of kind {binding.kind}"])
        files = {name: b64encode(data).decode() for name, data in sorted(reader.files.contents.items())}
        bundled.append({"document": node.value, "files": files})
    bundle = json.encode({"document": root.value, "bindings": bundled})
    return Entry(parsed, digest_of(root.value), made | python.bindings(parsed), bundle)


@lru_cache(maxsize=256)
def load_bundle(bundle: bytes) -> Entry:
    """An entry that was checked before. Raises Unsupported."""
    whole = json.decode(bundle)
    source = Source("")
    parsed = _content(_node(whole["document"]), Reader(source), thorough=False)
    made: dict[str, Binding] = {}
    for each in whole["bindings"] if isinstance(parsed, Manifest) else ():
        files = {name: b64decode(text) for name, text in each["files"].items()}
        assert isinstance(parsed, Manifest)
        if binding := read_binding(_node(each["document"]), Reader(source, files=Files(files.get)), parsed):
            made[binding.kind] = binding
    if parsed is None or source.failed:
        raise Unsupported(f"an entry of the catalog can no longer be read: {source.findings[0].message}")
    return Entry(parsed, digest_of(whole["document"]), made | python.bindings(parsed), bundle)


def digest_of(document: Value) -> str:
    """Comments, layout and the order of keys make no difference."""
    return sha256(json.encode(_sorted(document))).hexdigest()


def _sorted(value: Value) -> Value:
    if isinstance(value, dict):
        return {name: _sorted(value[name]) for name in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def _root(source: Source, label: str) -> Node:
    root = parse_yaml(source)
    if root.kind != "map" and not source.failed:
        source.error(root, "expected keys, the first of them `manifest: 1`, `binding: 1` or `package: 1`")
    if source.failed:
        raise _refusal(source, label)
    return root


def _content(root: Node, reader: Reader, thorough: bool) -> Manifest | Package | None:
    if "binding" in root.entries:
        reader.source.error(root, "this is a binding; name its manifest first, and give this file with --binding")
        return None
    return read_package(root, reader) if "package" in root.entries else read_manifest(root, reader, thorough)


def _refusal(source: Source, label: str) -> Refused:
    return Refused(finding.render(label) for finding in sorted(set(source.findings)))


def _node(value: Any) -> Node:
    if isinstance(value, dict):
        return Node("map", 0, 0, entries={name: Pair(Node.raw(name, 0), _node(item)) for name, item in value.items()})
    if isinstance(value, list):
        return Node("list", 0, 0, items=[_node(item) for item in value])
    return Node.raw(value, 0) if isinstance(value, str) else Node("scalar", 0, 0, json.encode(value).decode())
