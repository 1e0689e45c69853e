"""Reads a binding file, and what all of its kinds share."""

import re
from collections.abc import Collection
from functools import lru_cache
from importlib import import_module

from connectors.bindings.base import Binding
from connectors.connection import ConnectionView
from connectors.wire import NotAllowed
from flows.language.catalog.keys import FORMAT, NAMESPACE, NODE, record
from flows.language.catalog.model import Manifest
from flows.language.expressions.compiled import Context
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, Use, Values, table
from flows.language.readers.plain import LABEL, TEXT, choice, list_of, matching
from flows.language.readers.templated import compile_text
from flows.language.token import EMPTY_REQUEST, Token
from flows.message.body import Body
from flows.message.values import Value

# Each module has `KEYS`, the further keys of its files, and `make(manifest, values, reader, root)`.
KINDS = {"http": "connectors.bindings.http", "soap": "connectors.bindings.soap", "grpc": "connectors.bindings.grpc"}
CONTEXT = Context(locals=("input", "connection"), trusted=("connection",))
NO_BODY = Body.of_value(None)

_HOST_LABEL = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
_ORIGIN = re.compile(r"(?:[^/{]*://)?(?:\{\{.*?\}\}|[^/?#])*")
_ADDRESS = matching("address", r"https?://[^\s@/]+(?:/\S*)?", "an http or https address")
_KIND = choice(*KINDS)


def _base_url(node: Node, reader: Reader) -> Use:
    compile_text(node, reader, "url")
    if "@" in node.text[: _origin_end(node.text)] or "?" in re.sub(r"\{\{.*?\}\}", "", node.text):
        raise Invalid("a base address has no user, password or query; credentials belong to a connection")
    return reader.uses[-1]


def _origin_end(text: str) -> int:
    found = _ORIGIN.match(text)
    return found.end() if found else 0


AUTH_KEYS = table(
    Key("in", choice("header", "query", "cookie"), "Where an API key goes."),
    Key("name", LABEL, "The name of that header, parameter or cookie."),
    Key("prefix", TEXT, "Text that goes before the key."),
    Key("token_url", _ADDRESS, "Where OAuth 2 tokens come from."),
    Key("authorize_url", _ADDRESS, "Where a person grants access."),
)
COMMON_KEYS = table(
    Key("binding", FORMAT, "The version of this format.", required=True),
    Key("connector", NAMESPACE, "The manifest that it implements.", required=True),
    Key("kind", _KIND, "The protocol.", required=True),
    Key("base_url", Type("template", _base_url), "Where calls go, unless a connection says otherwise."),
    Key("auth", record(AUTH_KEYS), "Where credentials go."),
    Key("fixtures", list_of(NODE), "Calls whose request and result must be as they say."),
)


def read_binding(root: Node, reader: Reader, manifest: Manifest) -> Binding | None:
    reader.context = CONTEXT
    if "kind" not in root.entries:
        reader.source.error(root, "a binding needs the key `kind`")
        return None
    kind = reader.read(root.entries["kind"].value, _KIND, "kind")
    if kind is None:
        return None
    module = import_module(KINDS[kind])
    values = reader.read_keys(root.entries, COMMON_KEYS | module.KEYS, root, "a binding")
    if values.get("connector", manifest.name) != manifest.name:
        reader.source.error(root.entries["connector"].value, f"the manifest is that of `{manifest.name}`")
    if "base_url" in values:
        _check_base_url(values["base_url"], manifest, reader)
    if reader.source.failed:
        return None
    binding = reader.read(root, Type("binding", lambda *_: module.make(manifest, values, reader, root)))
    return None if reader.source.failed else binding


def check_action_names(root: Node, manifest: Manifest, reader: Reader) -> None:
    for name, (key, _) in root.entries["actions"].value.entries.items():
        if name not in manifest.actions:
            problem = f"the manifest has no action `{excerpt(name)}`{suggestion(name, manifest.actions)}"
            reader.source.error(key, problem)


def check_use(use: Use, roots: Collection[str], manifest: Manifest, reader: Reader) -> None:
    """A binding's templates see only `roots`, and give the same every time."""
    source = reader.source
    fields = [name for name, field in manifest.connection.items() if not field.sensitive]
    for path in use.compiled.paths:
        where, name = use.node.locate(source.text, path.start, path.end), str(path.steps[0]) if path.steps else ""
        if path.root not in roots:
            source.error(where, f"`{path.root}` does not exist here, only {' and '.join(roots)}")
        elif path.root == "connection" and name not in fields:
            problem = f"`{excerpt(name)}` is not a field of the manifest's `connection` that a template may read"
            source.error(where, problem + suggestion(name, fields))
    for call in use.compiled.calls:
        if call.name in ("now", "uuid", "clock", "random"):
            where = use.node.locate(source.text, call.start, call.end)
            source.error(where, f"a request must be the same each time it is made; take {call.name}() as an input")


def _check_base_url(use: Use, manifest: Manifest, reader: Reader) -> None:
    check_use(use, ("connection",), manifest, reader)
    for path in () if reader.source.failed else use.compiled.paths:
        field = manifest.connection[str(path.steps[0])]
        if path.start < _origin_end(use.node.text) and not (field.in_host or field.enum or field.type == "integer"):
            where = use.node.locate(reader.source.text, path.start, path.end)
            reader.source.error(where, "a field that is part of the host needs `in: host` in the manifest")


def scope(body: Body = NO_BODY, **names: Value) -> Token:
    """What a binding's templates are evaluated on."""
    token = Token(body, EMPTY_REQUEST, {}, {}, "", 0.0)
    token.locals = names
    return token


class FileBinding(Binding):
    def __init__(self, manifest: Manifest, values: Values) -> None:
        super().__init__(manifest)
        self.kind = values["kind"]
        self.auth = values.get("auth", {})
        self.needs_base_url = "base_url" not in values
        self._template: Use | None = values.get("base_url")
        self._rendered = lru_cache(maxsize=256)(self._render)

    def simulates(self, action: str) -> bool:
        return False  # The same request as ever would be committed as ever.

    def base_url(self, connection: ConnectionView) -> str:
        return connection.base_url or self._rendered(tuple(connection.fields.items()))

    def _render(self, given: tuple[tuple[str, Value], ...]) -> str:
        if self._template is None:
            raise NotAllowed("neither the binding nor the connection has a base address")
        fields = self.manifest.field_defaults | dict(given)
        for name, field in self.manifest.connection.items():
            if field.in_host and name in fields and not _HOST_LABEL.fullmatch(str(fields[name])):
                raise NotAllowed(f"the connection's `{name}` is not one label of a host name")
        return self._template.compiled.evaluate(scope(connection=fields))
