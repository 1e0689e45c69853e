"""Reads the schemas of a manifest."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from flows.language.catalog.data import BY_NAME, ONE, SEVERAL, SHARED, DataSpec, Document, shared_name
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.readers.base import Reader, unexpected
from flows.language.readers.plain import BOOLEAN

_MARKS = ("sensitive", "connection_defined", "literal", "keeps_watermark")
_KEYWORDS = frozenset(
    {
        *(*_MARKS, *ONE, *SEVERAL, *BY_NAME),
        *("$ref", "$comment", "type", "enum", "const", "default", "format", "pattern", "required"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
        *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
        *("title", "description", "example", "examples", "deprecated", "readOnly", "writeOnly"),
        *("contentEncoding", "contentMediaType", "dependentRequired", "unevaluatedProperties", "unevaluatedItems"),
    }
)


def read_data(node: Node | None, reader: Reader, place: str, shared: Mapping[str, Any]) -> DataSpec:
    if node is None or node.is_null:
        return DataSpec(place, {"type": "object"} if place.endswith(".input") else {}, shared, place.endswith(".input"))
    if node.kind != "map":
        raise unexpected(node, "a map of fields, or a JSON Schema")
    if _is_schema(node):
        return DataSpec(place, read_schema(node, reader, shared), shared)
    schema = {"type": "object", **_properties(node, reader, shared)}
    return DataSpec(place, schema, shared, listed=bool(node.entries) or place.endswith(".input"))


def _is_schema(node: Node) -> bool:
    """A field may be called `type` too, but then a map describes it."""
    entries = node.entries
    return any(key in entries and entries[key].value.kind != "map" for key in ("$ref", "type", "enum", *SEVERAL))


def read_schema(node: Node, reader: Reader, shared: Collection[str]) -> Any:
    if node.kind != "map":
        if not isinstance(node.value, bool) and node.kind != "broken":
            reader.source.error(node, str(unexpected(node, "a schema, such as { type: string }")))
            return {}
        return node.value
    schema: Document = {}
    for key, (name, value) in node.entries.items():
        if key == "properties" and value.kind == "map":
            continue
        if key in BY_NAME and value.kind == "map":
            schema[key] = {name: read_schema(entry.value, reader, shared) for name, entry in value.entries.items()}
        elif key in SEVERAL and value.kind == "list":
            schema[key] = [read_schema(item, reader, shared) for item in value.items]
        elif key in ONE:
            schema[key] = read_schema(value, reader, shared)
        elif key in _MARKS:
            schema[key] = reader.read(value, BOOLEAN, key)
        elif key != "required" or not isinstance(value.value, bool):
            schema[key] = value.value
            # JSON Schema ignores a keyword that it does not know, so a misspelt one would promise nothing.
            if key not in _KEYWORDS and key[:2] != "x-" and (likely := get_close_matches(key, _KEYWORDS, 1, 0.8)):
                reader.source.error(name, f"`{excerpt(key)}` is not a keyword of a schema; did you mean `{likely[0]}`?")
    if "properties" in node.entries and node.entries["properties"].value.kind == "map":
        fields = _properties(node.entries["properties"].value, reader, shared)
        listed = schema.get("required", [])
        schema["properties"] = fields["properties"]
        if "required" in fields and isinstance(listed, list):
            schema["required"] = [*listed, *(name for name in fields["required"] if name not in listed)]
    if "$ref" in schema and (target := shared_name(schema)) not in shared:
        problem = f"`schemas` has no `{excerpt(target)}`" if target else f"a `$ref` here reads {SHARED}NAME"
        reader.source.error(node.entries["$ref"].value, problem + suggestion(target, shared))
    if schema.get("sensitive") and "default" in schema:
        reader.source.error(node.entries["default"].key, "a manifest carries no secret: this field is `sensitive`")
    return schema


def _properties(node: Node, reader: Reader, shared: Collection[str]) -> Document:
    required = [
        name
        for name, (_, field) in node.entries.items()
        if "required" in field.entries and field.entries["required"].value.value is True
    ]
    properties = {name: read_schema(field, reader, shared) for name, (_, field) in node.entries.items()}
    return {"properties": properties} | ({"required": required} if required else {})
