"""JSON Schema and XSD: checking a message, and converting its text to the declared types."""

from typing import Any

from flows.message.schemas.failures import SchemaError
from flows.message.schemas.schema import Schema
from flows.message.stored_files import ReadFile, name_beside, read_stored

__all__ = ["Schema", "SchemaError", "compile_schema"]


def compile_schema(source: dict[str, Any] | str, read_file: ReadFile) -> Schema:
    """`source` is a JSON Schema, or the name of a stored JSON Schema or `.xsd`. Raises MessageError."""
    name = name_beside("", source) if isinstance(source, str) else ""
    if name.lower().endswith(".xsd"):
        from flows.message.schemas.xsd import XsdSchema

        return XsdSchema(name, read_file)

    from flows.message.schemas.json_schema import JsonSchema, read_document

    document = read_document(name, read_stored(name, read_file)) if isinstance(source, str) else source
    return JsonSchema(document, name, read_file)
