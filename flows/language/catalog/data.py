"""The input or output of an action or a trigger: a JSON Schema that may refer to the manifest's `schemas`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from flows.language.expressions.values import UNSETTLED, settle
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas import Schema, SchemaError
from flows.message.schemas.failures import path_text
from flows.message.values import Value

SHARED = "#/schemas/"
Document = dict[str, Any]
ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
SEVERAL = ("allOf", "anyOf", "oneOf", "prefixItems")
BY_NAME = ("properties", "patternProperties", "$defs")


@dataclass(frozen=True, eq=False)
class DataSpec:
    """`place` is such as `book.input`. A map of fields is `listed`: it names all that a flow may read or give."""

    place: str
    schema: Document = field(default_factory=dict)
    shared: Mapping[str, Any] = field(default_factory=dict)
    listed: bool = False

    @cached_property
    def checker(self) -> Schema:
        """Raises MessageError if this is no JSON Schema."""
        return _compile({**self.schema, "schemas": self.reachable})

    @cached_property
    def reachable(self) -> dict[str, Any]:
        """The shared schemas that this one leads to. A large manifest has many others."""
        found: dict[str, Any] = {}
        waiting = [self.schema]
        while waiting:
            for _, schema in walk(waiting.pop(), ""):
                if (name := shared_name(schema)) in self.shared and name not in found:
                    found[name] = self.shared[name]
                    waiting.append(found[name])
        return found

    @cached_property
    def top(self) -> Document:
        return self.resolved(self.schema)

    def resolved(self, schema: Any) -> Document:
        """A schema with what its `$ref` names put in its place."""
        seen = set()
        while (name := shared_name(schema)) in self.shared and name not in seen:
            seen.add(name)
            if schema["$ref"] != SHARED + name or not isinstance(self.shared[name], dict):
                break
            schema = {**self.shared[name], **{key: value for key, value in schema.items() if key != "$ref"}}
        return schema if isinstance(schema, dict) else {}

    @cached_property
    def fields(self) -> dict[str, Document]:
        properties = self.top.get("properties")
        return {name: self.resolved(each) for name, each in properties.items()} if isinstance(properties, dict) else {}

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(self.top.get("required", ()))

    @cached_property
    def defaults(self) -> dict[str, Value]:
        return {name: schema["default"] for name, schema in self.fields.items() if "default" in schema}

    @cached_property
    def sensitive(self) -> frozenset[str]:
        """The names of the sensitive fields, at any depth."""
        return frozenset(
            name
            for whole in (self.schema, *self.reachable.values())
            for _, schema in walk(whole, "")
            for name, child in schema.get("properties", {}).items()
            if self._is_marked(child)
        ).union(self.fields if self.is_sensitive else ())

    @cached_property
    def is_sensitive(self) -> bool:
        """Whether the whole is, whatever its fields are called."""
        return self._is_marked(self.schema)

    def _is_marked(self, schema: Any) -> bool:
        """A mark on an item or on an alternative has no name of its own, so it counts for the field that holds it."""
        waiting, followed = [schema], set()
        while waiting:
            if not isinstance(piece := waiting.pop(), dict):
                continue
            if piece.get("sensitive"):
                return True
            if shared_name(piece) and piece["$ref"] not in followed:
                followed.add(piece["$ref"])
                waiting.append(self._target(piece["$ref"]))
            waiting += [piece.get(key) for key in ("items", "additionalProperties", "then", "else")]
            waiting += [each for key in SEVERAL for each in piece.get(key, ())]
            waiting += piece.get("patternProperties", {}).values()
        return False

    def _target(self, reference: str) -> Any:
        found: Any = self.shared
        for step in reference.removeprefix(SHARED).split("/"):
            found = found[int(step)] if isinstance(found, list) else found.get(step, {})
        return found

    def completed(self, arguments: Mapping[str, Value]) -> dict[str, Value]:
        """Plain data, with the defaults. Null, for a field that cannot be null, is the same as leaving it out."""
        input = self.defaults.copy()
        for name, value in arguments.items():
            if type(value) in UNSETTLED:
                value = settle(value)
            if value is not None or "null" in (self.checker.shape.child(name).types or {"null"}):
                input[name] = value
        return input

    def failures(self, value: Value) -> list[str]:
        return [] if self.checker.accepts(value) else failures_of(self.checker, value)

    def for_paths(self, overlay: Mapping[str, Document]) -> Schema:
        """What publication checks a flow against: closed where it is `listed`, and refined by a connection."""

        def refine(place: str, schema: Document) -> Document:
            given = region_in(overlay, place) if schema.get("connection_defined") else None
            if given is None:
                return schema
            return {"additionalProperties": "properties" not in given, **schema, **given, "connection_defined": False}

        own = rewrite(self.schema, self.place, refine) | ({"additionalProperties": False} if self.listed else {})
        return _compile(own | {"schemas": {name: rewrite(each, name, refine) for name, each in self.reachable.items()}})


def failures_of(schema: Schema, value: Value, within: str = "") -> list[str]:
    """How a value misses a schema; with `within`, only how that field of it does."""
    try:
        schema.check(Body.of_value(value))
    except SchemaError as error:
        starts = tuple(path_text([within]) + sign for sign in ":.[") if within else ""
        return [failure for failure in error.failures if failure.startswith(starts)]
    return []


def region_in(overlay: Mapping[str, Document], place: str) -> Document | None:
    """An overlay names a region in full, `parcel.custom`, or by its last part."""
    return overlay.get(place, overlay.get(place.rpartition(".")[2]))


def shared_name(schema: Any) -> str:
    reference = schema.get("$ref") if isinstance(schema, dict) else None
    is_shared = isinstance(reference, str) and reference.startswith(SHARED)
    return str(reference).removeprefix(SHARED).partition("/")[0] if is_shared else ""


def walk(schema: Any, place: str) -> Iterator[tuple[str, Document]]:
    """A schema and all those inside it, each with the names that lead to it."""
    if isinstance(schema, dict):
        yield place, schema
        for key, value in schema.items():
            if key in BY_NAME and isinstance(value, dict):
                for name, child in value.items():
                    yield from walk(child, f"{place}.{name}")
            elif key in ONE or key in SEVERAL:
                for child in value if isinstance(value, list) else [value]:
                    yield from walk(child, place)


def rewrite(schema: Any, place: str, change: Callable[[str, Document], Document]) -> Any:
    if isinstance(schema, list):
        return [rewrite(child, place, change) for child in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in BY_NAME and isinstance(value, dict):
            copy[key] = {name: rewrite(child, f"{place}.{name}", change) for name, child in value.items()}
        elif key in ONE or key in SEVERAL:
            copy[key] = rewrite(value, place, change)
    return change(place, copy)


def _compile(document: Document) -> Schema:
    from flows.message.schemas.json_schema import JsonSchema

    def refuse(name: str) -> None:
        raise MessageError(f"a manifest refers only to its own schemas, as in {SHARED}NAME")

    return JsonSchema(document, "manifest", refuse)
