"""The whole document: its server, its credentials, and an action for each operation."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from connectors.importing.draft import Document, Draft, classes, summary, without_empty
from connectors.importing.openapi.operations import Operation
from connectors.importing.openapi.schemas import Schemas, listed, mapping
from connectors.importing.openapi.security import Security
from connectors.importing.openapi.source import Source
from flows.message.errors import MessageError
from flows.message.stored_files import ReadFile

_METHODS = ("get", "head", "options", "post", "put", "patch", "delete", "trace")
_READS = ("get", "head")
# A write that met a 5xx may have taken effect, so nothing is promised about those.
_WRITE_ERRORS = classes(fatal=("4xx",), retryable=("429",))
_READ_ERRORS = classes(fatal=("3xx", "4xx"), retryable=("429", "5xx"))


class _Found(NamedTuple):
    path: str
    method: str
    declared: Document
    parameters: list[Any]
    servers: list[str]

    @property
    def label(self) -> str:
        name = self.declared.get("operationId")
        return f"{self.method.upper()} {self.path}" + (f" ({name})" if name else "")


def draft_of(name: str, read_file: ReadFile, auth: str = "") -> Draft:
    source, draft = Source(name, read_file), Draft("http")
    _check_version(name, source.root)
    operations = list(_operations(source, draft))
    addresses = [each.servers[0] for each in operations if each.servers]
    address = max(dict.fromkeys(addresses), key=addresses.count, default="")
    draft.set_address(address)
    security = Security(source, [each.declared for each in operations], address, auth)
    scheme, schemas = security.chosen, Schemas(source, draft)
    draft.manifest = {"title": summary(mapping(source.root, "info").get("title")), "auth": {"type": scheme.type}}
    draft.binding |= without_empty({"auth": scheme.options})
    if others := [each.name for each in security.schemes if each is not scheme]:
        draft.note(f"The credential is {scheme.name or scheme.type}; --auth chooses {' or '.join(others)} instead.")
    credential = scheme.options.get("in", ""), scheme.options.get("name", "").lower()
    for found in operations:
        operation = Operation(source, schemas, found.method, found.path, credential)
        try:
            if found.method in ("options", "trace"):
                raise MessageError(f"the method {found.method.upper()} is not supported")
            if found.servers and address not in found.servers:
                raise MessageError(f"it has a server of its own, {found.servers[0]}")
            scopes = security.scopes(found.declared)
            operation.read(found.declared, found.parameters)
        except MessageError as error:
            draft.left_out.append((found.label, str(error)))
        else:
            _add(draft, found, operation, scopes)
    schemas.finish()
    draft.left_out += [(hook, "it is a webhook, which the service calls") for hook in mapping(source.root, "webhooks")]
    return draft


def _add(draft: Draft, found: _Found, operation: Operation, scopes: list[str]) -> None:
    reads, request = found.method in _READS, operation.request()
    promised = {
        "title": summary(found.declared.get("summary") or found.declared.get("description")),
        "scopes": scopes,
        "input": operation.input(),
        "output": operation.output(),
        "errors": _READ_ERRORS if reads else _WRITE_ERRORS,
        "idempotency": "inherent" if reads else "none",
        "effects": "read" if reads else "write",
    }
    draft.add(str(found.declared.get("operationId") or f"{found.method} {found.path}"), promised, request)
    for part in operation.dropped:
        draft.note(f"{found.label}: {part}.")
    if any(header.lower() == "idempotency-key" for header in request.get("headers", ())):
        draft.note("Some actions take an Idempotency-Key. If the service honours it, promise `idempotency: keyed`.")


def _check_version(name: str, root: Any) -> None:
    if isinstance(root, dict) and "swagger" in root:
        raise MessageError(f"{name} is Swagger 2.0; convert it to OpenAPI 3 first")
    if not isinstance(root, dict) or "openapi" not in root:
        raise MessageError(f"{name} is not an OpenAPI document, a WSDL or a .proto file")
    if not re.match(r"3\.[01](\.|$)", str(root["openapi"])):
        raise MessageError(f"{name} is OpenAPI {root['openapi']}; 3.0 and 3.1 are supported")


def _operations(source: Source, draft: Draft) -> Iterator[_Found]:
    for path, given in mapping(source.root, "paths").items():
        try:
            item = None if path.startswith("x-") else source.follow(given)
        except MessageError as error:
            draft.left_out.append((path, str(error)))
            continue
        for method, declared in item.items() if isinstance(item, dict) else ():
            if method in _METHODS and isinstance(declared, dict):
                servers = listed(declared, "servers") or listed(item, "servers") or listed(source.root, "servers")
                yield _Found(path, method, declared, listed(item, "parameters"), list(map(_address, servers)))


def _address(server: Any) -> str:
    url, variables = server.get("url", "") if isinstance(server, dict) else "", mapping(server, "variables")
    filled = re.sub(r"\{([^{}]*)\}", lambda found: str(mapping(variables, found[1]).get("default", found[0])), str(url))
    return filled.strip().rstrip("/")
