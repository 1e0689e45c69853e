"""The shape of a JSON Schema. Where it offers alternatives, the shape holds what any of them declares."""

from collections.abc import Iterator
from typing import Any

from jsonschema_rs import ReferencingError

from flows.message.schemas.shapes import ANYTHING, Shape

MAX_SHAPES = 50_000

Part = tuple[Any, Any]  # a subschema, and the resolver of its references

_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}


class JsonShapes:
    def __init__(self) -> None:
        self._shapes: dict[frozenset[int], Shape] = {}
        self._references: dict[tuple[str, str], Part] = {}
        self._unfilled: list[tuple[Shape, list[Part]]] = []

    def of_document(self, document: Any, resolver: Any) -> Shape:
        shape = self._shape([(document, resolver)])
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        return shape

    def _shape(self, parts: list[Part]) -> Shape:
        key = frozenset(id(schema) for schema, _ in parts)
        if key not in self._shapes:
            if len(self._shapes) >= MAX_SHAPES:
                return ANYTHING
            self._shapes[key] = Shape()
            self._unfilled.append((self._shapes[key], parts))
        return self._shapes[key]

    def _flatten(self, parts: list[Part]) -> Iterator[Part]:
        pending, seen = parts[::-1], set()
        while pending:
            schema, resolver = pending.pop()
            if not isinstance(schema, dict) or id(schema) in seen:
                continue
            seen.add(id(schema))
            if isinstance(schema.get("$id"), str):
                resolver = self._follow(schema["$id"], resolver)[1]
            yield schema, resolver
            if "$ref" in schema:
                pending.append(self._follow(schema["$ref"], resolver))
            for keyword in ("allOf", "anyOf", "oneOf"):
                pending += [(branch, resolver) for branch in reversed(schema.get(keyword, ()))]
            pending += [(schema[keyword], resolver) for keyword in ("else", "then") if keyword in schema]
            pending += [(branch, resolver) for branch in schema.get("dependentSchemas", {}).values()]

    def _follow(self, reference: str, resolver: Any) -> Part:
        key = resolver.base_uri, reference
        if key not in self._references:
            try:
                found = resolver.lookup(reference)
                self._references[key] = found.contents, found.resolver
            except ReferencingError:  # a relative $id that the resolver has already applied
                self._references[key] = True, resolver
        return self._references[key]

    def _fill(self, shape: Shape, parts: list[Part]) -> None:
        properties: dict[str, list[Part]] = {}
        others: list[Part] = []
        items: list[Part] = []
        for schema, resolver in self._flatten(parts):
            shape.types |= _types_of(schema)
            shape.format = schema.get("format", shape.format)
            shape.refuses_empty |= _refuses_empty(schema)
            shape.has_alternatives |= "anyOf" in schema or "oneOf" in schema
            required = schema.get("required")
            shape.required.update(required if isinstance(required, list) else ())
            for name, child in schema.get("properties", {}).items():
                properties.setdefault(name, []).append((child, resolver))
            extra = schema.get("additionalProperties", schema.get("unevaluatedProperties"))
            shape.is_closed |= extra is False
            if extra not in (None, False) or schema.get("connection_defined"):
                others.append((extra, resolver))
            others += [(child, resolver) for child in schema.get("patternProperties", {}).values()]
            rest = schema.get("items")
            leading = rest if isinstance(rest, list) else schema.get("prefixItems", ())
            shape.leading_items = shape.leading_items or [self._shape([(child, resolver)]) for child in leading]
            if isinstance(rest, dict):
                items.append((rest, resolver))
        shape.properties = {name: self._shape(children) for name, children in properties.items()}
        for name in sorted(shape.required - properties.keys()):
            shape.properties[name] = self._shape(others)
        shape.others = self._shape(others) if others else None
        shape.items = self._shape(items) if items else None


def _choices(schema: dict[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _types_of(schema: dict[str, Any]) -> set[str]:
    if declared := schema.get("type"):
        return {declared} if isinstance(declared, str) else set(declared)
    return {_TYPE_NAMES.get(type(choice), "number") for choice in _choices(schema)}


def _refuses_empty(schema: dict[str, Any]) -> bool:
    choices = _choices(schema)
    return "" not in choices if choices else any(map(schema.get, ("format", "pattern", "minLength", "minItems")))
