"""A connector from a proto: an action for each method that has one request or one answer."""

from collections import Counter
from typing import Any

from connectors.grpc.methods import input_key, why_not
from connectors.importing.draft import (
    Document,
    Draft,
    SharedSchemas,
    classes,
    field_map,
    marked,
    object_schema,
    summary,
)
from flows.message.proto import types
from flows.message.proto.contract import compile_proto
from flows.message.stored_files import ReadFile

# These say that the call was refused. The other codes may also follow a call that took effect.
_REFUSALS = (
    *("INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED"),
    *("UNAUTHENTICATED", "FAILED_PRECONDITION", "OUT_OF_RANGE", "UNIMPLEMENTED"),
)
_NO_SIDE_EFFECTS, _IDEMPOTENT = 1, 2
_SERVICE, _METHOD = 6, 2  # their field numbers, by which a descriptor's comments are found
_SPECIAL = {"Any": "object", "Struct": "object", "ListValue": "array", "Value": ""}


def draft_of(name: str, read_file: ReadFile) -> Draft:
    contract = compile_proto(name, read_file)
    draft, file = Draft("grpc", binding={"proto": name}), contract.files[-1]
    draft.note("A proto has no address: give each connection one with --base-url https://HOST:PORT.")
    schemas = _Schemas(draft.schemas)
    comments = {tuple(place.path): place.leading_comments for place in file.source_code_info.location}
    uses = Counter(method.name for service in file.service for method in service.method)
    for service_number, service in enumerate(file.service):
        full_name = f"{file.package}.{service.name}".lstrip(".")
        for number, declared in enumerate(service.method):
            method = contract.method(full_name, declared.name)
            path = method.path.removeprefix("/")
            if problem := why_not(method):
                draft.left_out.append((path, problem))
                continue
            level = declared.options.idempotency_level
            promised = {
                "description": summary(comments.get((_SERVICE, service_number, _METHOD, number))),
                "input": schemas.input(method.request.descriptor, input_key(method), method.client_streaming),
                "output": schemas.output(method.response.descriptor, method.server_streaming),
                "errors": classes(fatal=_REFUSALS),
                "idempotency": "inherent" if level in (_NO_SIDE_EFFECTS, _IDEMPOTENT) else "none",
                "effects": "read" if level == _NO_SIDE_EFFECTS else "write",
            }
            key = declared.name if uses[declared.name] == 1 else f"{service.name}_{declared.name}"
            draft.add(key, promised, {"method": path})
    schemas.finish()
    return draft


class _Schemas(SharedSchemas):
    def input(self, message: Any, key: str, streams: bool) -> Document:
        return field_map({key: self.output(message, streams)}, {key}) if key else field_map(*self._fields(message))

    def output(self, message: Any, streams: bool) -> Document:
        return {"type": "array", "items": self._message(message)} if streams else self._message(message)

    def define(self, source: Any) -> Document:
        return object_schema(*self._fields(source)) | {"type": ["object", "null"]}

    def _fields(self, message: Any) -> tuple[Document, set[str]]:
        fields = types.fields_by_key(message)
        required = {key for key, field in fields.items() if field.is_required}
        return {key: marked(key, self._field(field)) for key, field in fields.items()}, required

    def _field(self, field: Any) -> Document:
        if types.is_map(field):
            return {"type": "object", "additionalProperties": self._single(field.message_type.fields_by_name["value"])}
        schema = self._single(field)
        if field.is_repeated:
            return {"type": "array", "items": schema}
        if field.has_presence and "type" in schema:
            schema |= {"type": [schema["type"], "null"]} | (
                {"enum": [*schema["enum"], None]} if "enum" in schema else {}
            )
        return schema

    def _single(self, field: Any) -> Document:
        if field.message_type is not None:
            return self._message(field.message_type)
        if (enum := field.enum_type) is not None:
            names = [value.name for value in enum.values]
            return {} if enum.full_name == types.NULL_VALUE else {"type": "string", "enum": names}
        kinds = {field.CPPTYPE_STRING: "string", field.CPPTYPE_BOOL: "boolean"}
        kinds |= dict.fromkeys((field.CPPTYPE_DOUBLE, field.CPPTYPE_FLOAT), "number")
        return {"type": kinds.get(field.cpp_type, "integer")}

    def _message(self, message: Any) -> Document:
        special = types.special_name(message)
        if special is None:
            return self.reference(message, message.name)
        if special in types.WRAPPERS:
            return self._single(message.fields[0])
        kind = _SPECIAL.get(special, "string")
        return {"type": kind} if kind else {}
