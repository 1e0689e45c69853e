"""OpenAPI's schemas as the JSON Schema of a manifest."""

from decimal import Decimal
from typing import Any

import jsonschema_rs

from connectors.importing.draft import Document, Draft, SharedSchemas, marked
from connectors.importing.openapi.source import Reference, Source, reference_in

_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
# Services judge other formats, such as `uri`, more kindly than a validator does.
_FORMATS = ("date", "date-time")


class Schemas(SharedSchemas):
    """A `default` is left out. It is the service's to apply: sent with an update, it would overwrite a value."""

    def __init__(self, source: Source, draft: Draft) -> None:
        super().__init__(draft.schemas)
        self._source = source
        self._draft = draft
        self._reachable: set[Reference] = set()

    def define(self, source: Reference) -> Document:
        return self.convert(self._source.target(source))

    def reach(self, schema: Any) -> None:
        """Raises MessageError unless every reference that this leads to can be followed."""
        found: set[Reference] = set()
        waiting = [schema]
        while waiting:
            if not isinstance(piece := waiting.pop(), dict):
                continue
            if (reference := reference_in(piece)) and reference not in found and reference not in self._reachable:
                self._source.follow(piece)
                found.add(reference)
                waiting.append(self._source.target(reference))
            waiting += [piece.get("items"), piece.get("additionalProperties"), *mapping(piece, "properties").values()]
            waiting += [each for key in ("allOf", "anyOf", "oneOf", "prefixItems") for each in listed(piece, key)]
        self._reachable |= found

    def convert(self, given: Any) -> Document:
        if not isinstance(given, dict):
            return {"not": {}} if given is False else {}
        schema = self._scalar_keywords(given) | self._nested(given)
        if reference := reference_in(given):
            schema = self.reference(reference, reference.name) | schema
        if given.get("format") == "password" or given.get("writeOnly") is True:
            schema["sensitive"] = True
        return _or_null(schema) if given.get("nullable") is True else schema

    def fields(self, given: Any, depth: int = 0) -> tuple[Document, set[str]] | None:
        """The properties and the required names, unconverted, of a schema that is no more than an object of those."""
        schema = self._source.follow(given)
        if not isinstance(schema, dict) or schema.get("type", "object") not in ("object", ["object"]) or depth > 20:
            return None
        if (
            schema.keys() & {"oneOf", "anyOf", "patternProperties"}
            or schema.get("additionalProperties", False) is not False
        ):
            return None
        properties, required = dict(mapping(schema, "properties")), set(map(str, listed(schema, "required")))
        for part in listed(schema, "allOf"):
            if (inner := self.fields(part, depth + 1)) is None:
                return None
            properties |= {
                name: {"allOf": [properties[name], each]} if name in properties else each
                for name, each in inner[0].items()
            }
            required |= inner[1]
        return (properties, required) if depth or (properties and required <= properties.keys()) else None

    def has(self, given: Any, flag: str) -> bool:
        schema = self._source.follow(given)
        return isinstance(schema, dict) and schema.get(flag) is True

    def _scalar_keywords(self, given: Document) -> Document:
        schema: Document = {}
        if kinds := [kind for kind in _TYPES if kind == given.get("type") or kind in listed(given, "type")]:
            schema["type"] = kinds if len(kinds) > 1 else kinds[0]
        if given.get("format") in _FORMATS:
            schema["format"] = given["format"]
        if choices := [given["const"]] if "const" in given else listed(given, "enum"):
            # In YAML, `enum: [1, true]` is often meant for a string.
            schema["enum"] = [_spelled(each) for each in choices] if kinds == ["string"] else choices
        schema |= {key: given[key] for key in _BOUNDS if type(given.get(key)) in (int, Decimal)}
        if schema.get("multipleOf", 1) <= 0:
            del schema["multipleOf"]
        schema |= {key: given[key] for key in _COUNTS if type(given.get(key)) is int and given[key] > 0}
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if given.get(flag) is True and bound in schema:
                schema[flag] = schema.pop(bound)
        if isinstance(pattern := given.get("pattern"), str):
            try:
                jsonschema_rs.validator_for({"pattern": pattern})
                schema["pattern"] = pattern
            except ValueError:
                self._draft.note(f"The pattern {pattern[:80]!r} cannot be compiled, so it is not checked.")
        return schema | ({"uniqueItems": True} if given.get("uniqueItems") is True else {})

    def _nested(self, given: Document) -> Document:
        schema: Document = {}
        properties = mapping(given, "properties")
        # One schema serves both directions, so it requires only what both have.
        if required := [
            name
            for name in dict.fromkeys(map(str, listed(given, "required")))
            if not self.has(properties.get(name), "readOnly") and not self.has(properties.get(name), "writeOnly")
        ]:
            schema["required"] = required
        if properties:
            schema["properties"] = {name: marked(name, self.convert(each)) for name, each in properties.items()}
        if isinstance(given.get("items"), dict):
            schema["items"] = self.convert(given["items"])
        if "additionalProperties" in given and "patternProperties" not in given:
            schema["additionalProperties"] = given["additionalProperties"] is not False and self.convert(
                given["additionalProperties"]
            )
        # The branches of a `oneOf` often overlap, because a discriminator is what tells them apart.
        for key, ours in (("prefixItems",) * 2, ("allOf",) * 2, ("anyOf",) * 2, ("oneOf", "anyOf")):
            if branches := listed(given, key):
                schema[ours] = list(map(self.convert, branches))
        return schema


def _or_null(schema: Document) -> Document:
    if schema.keys() & {"$ref", "allOf", "anyOf"}:
        flags = {"sensitive": True} if schema.pop("sensitive", False) else {}
        return {"anyOf": [schema, {"type": "null"}], **flags}
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"], "null"]
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema


def _spelled(choice: Any) -> Any:
    return str(choice).lower() if isinstance(choice, int | Decimal) else choice


def mapping(piece: Any, key: str) -> Document:
    """A document may hold anything anywhere. These two give nothing for a piece of the wrong kind."""
    found = piece.get(key) if isinstance(piece, dict) else None
    return found if isinstance(found, dict) else {}


def listed(piece: Any, key: str) -> list[Any]:
    found = piece.get(key) if isinstance(piece, dict) else None
    return found if isinstance(found, list) else []
