"""An OpenAPI 3.1 document of a tenant's live flows, as the HTTP door serves them."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.conf import settings

from flows.delivery.answers import PROBLEM
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.language.program import Auth, Program
from flows.message.schemas.json_schema import JsonSchema
from flows.message.schemas.schema import Schema
from flows.models import Flow
from tenants.signatures import signature_header

_SCHEMAS = "#/components/schemas/"
_PROBLEM = {
    "type": "object",
    "required": ["status", "title", "detail", "kind"],
    "properties": {
        "status": {"type": "integer"},
        **{name: {"type": "string"} for name in ("type", "title", "detail", "kind", "step")},
    },
}
_RECEIPT = {"type": "object", "properties": {name: {"type": "string"} for name in ("id", "outcome", "location")}}
_DELIVERY_ID = {"Farend-Delivery-Id": {"description": "Its row in the journal.", "schema": {"type": "string"}}}


def document_of(tenant: str, flows: Iterable[Flow]) -> dict[str, Any]:
    """Libraries are left out, and so are flows that no longer compile: the door serves neither."""
    document, digest = _Document(), hashlib.sha256()
    for flow in sorted(flows, key=lambda flow: flow.name):
        with suppress(BrokenVersion):
            if flow.live and not (program := load_program(flow.live.pk)).library:
                document.add(program)
                digest.update(flow.live.digest.encode())
    return {
        "openapi": "3.1.0",
        "info": {"title": f"The flows of {tenant}", "version": digest.hexdigest()[:12]},
        "servers": [{"url": settings.FAREND_PUBLIC_URL or "/"}],
        "paths": document.paths,
        "components": {"schemas": document.schemas, "securitySchemes": document.schemes},
    }


class _Document:
    def __init__(self) -> None:
        self.paths: dict[str, Any] = {}
        self.schemas: dict[str, Any] = {"Problem": _PROBLEM, "Receipt": _RECEIPT}
        self.schemes: dict[str, Any] = {}

    def add(self, program: Program) -> None:
        suffix, names = (program.path.template, program.path.names) if program.path else ("", ())
        shared = {
            "summary": program.name,
            "description": program.description,
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names
            ],
            "security": self._security(program.auth),
            "responses": self._responses(program),
        }
        body = {"required": bool(program.schema), "content": self._content(f"{program.name}.request", program.schema)}
        self.paths[f"/in/{program.tenant}/{program.name}{suffix}"] = {
            method.lower(): {
                "operationId": program.name if len(program.methods) == 1 else f"{program.name}.{method.lower()}",
                **shared,
                **({} if method in ("GET", "HEAD") else {"requestBody": body}),
            }
            for method in program.methods
        }

    def _security(self, auth: Auth) -> list[dict[str, list[str]]]:
        if auth.kind == "public":
            return []
        if auth.kind == "key":
            name, scheme = "key", {"type": "http", "scheme": "bearer"}
        else:
            header = signature_header(auth.scheme, auth.options)
            name, scheme = f"{auth.scheme}.{header}", {"type": "apiKey", "in": "header", "name": header}
            scheme["description"] = f"A signature of the body, in the scheme `{auth.scheme}`."
        self.schemes[name] = scheme
        return [{name: []}]

    def _responses(self, program: Program) -> dict[str, Any]:
        if program.mode == "queue":
            status, words, content = "202", "It is on disk, and will be delivered.", _reference("Receipt")
        else:
            content = self._content(f"{program.name}.response", program.response_schema)
            status, words = "2XX", "The flow's answer."
        return {
            status: {"description": words, "headers": _DELIVERY_ID, "content": content},
            "default": {"description": "It was refused, or it failed.", "content": _reference("Problem", PROBLEM)},
        }

    def _content(self, name: str, schema: Schema | None) -> dict[str, Any]:
        if not isinstance(schema, JsonSchema):
            return {"application/xml" if schema else "*/*": {}}
        self.schemas |= schema.embedded(name, _SCHEMAS)
        return _reference(name)


def _reference(name: str, media_type: str = "application/json") -> dict[str, Any]:
    return {media_type: {"schema": {"$ref": _SCHEMAS + name}}}
