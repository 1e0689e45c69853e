"""Compares two versions of a schema. Input must take all that it took; output must keep all that it promised.

A change that cannot be shown to be harmless, such as another `pattern`, counts as a break.
"""

from collections.abc import Iterator
from typing import Any

from flows.language.catalog.data import DataSpec, Document

_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains")
_EXACT = (
    *("$ref", "const", "pattern", "format", "multipleOf", "uniqueItems", "not", "if", "then", "else", "contains"),
    *("propertyNames", "patternProperties", "dependentRequired", "unevaluatedProperties", "unevaluatedItems"),
)


def input_breaks(old: DataSpec, new: DataSpec) -> Iterator[str]:
    if new.listed and not old.listed and old.top.get("additionalProperties") is not False:
        yield "the input no longer takes undeclared fields"
    if not _same(old, new):
        yield from _Comparison(old, new, is_input=True).compare(old.schema, new.schema, "input")


def output_breaks(old: DataSpec, new: DataSpec) -> Iterator[str]:
    if not _same(old, new):
        yield from _Comparison(old, new, is_input=False).compare(old.schema, new.schema, "output")


def _same(old: DataSpec, new: DataSpec) -> bool:
    return old.schema == new.schema and old.shared == new.shared


class _Comparison:
    def __init__(self, old: DataSpec, new: DataSpec, is_input: bool) -> None:
        self.old = old
        self.new = new
        self.is_input = is_input
        self.seen: set[tuple[int, int]] = set()

    def compare(self, before: Any, after: Any, place: str) -> Iterator[str]:
        if isinstance(before, dict) and isinstance(after, dict):
            if (id(before), id(after)) in self.seen:
                return
            self.seen.add((id(before), id(after)))
        verb = "narrows" if self.is_input else "weakens"
        if before is False or after is False:
            # A closed output may gain fields, as a closed input may.
            if before is not after and (after if self.is_input else before) is False:
                yield f"`{place}` {verb}"
            return
        old, new = self.old.resolved(before), self.new.resolved(after)
        inner, outer = (old, new) if self.is_input else (new, old)
        yield from (f"`{place}` {verb} its `{key}`" for key in _not_within(inner, outer))
        for key in ("sensitive", "connection_defined"):
            if old.get(key) and not new.get(key):
                yield f"`{place}` is no longer `{key}`"
        if self.is_input and old.get("literal", False) != new.get("literal", False):
            yield f"`{place}` changes its `literal`"
        if self.is_input and "default" in old and old["default"] != new.get("default"):
            yield f"`{place}` changes its `default`"
        yield from self._fields(old, new, place)
        for key in ("items", "additionalProperties"):
            if key in old or key in new:
                yield from self.compare(old.get(key, True), new.get(key, True), f"{place}.{key}")
        for key in ("allOf", "anyOf", "oneOf", "prefixItems"):
            yield from self._branches(key, old.get(key, []), new.get(key, []), place)

    def _fields(self, old: Document, new: Document, place: str) -> Iterator[str]:
        before, after = old.get("properties", {}), new.get("properties", {})
        for name, schema in before.items():
            if name in after:
                yield from self.compare(schema, after[name], f"{place}.{name}")
            else:
                yield f"`{place}.{name}` is removed"
        was, now = old.get("required", ()), new.get("required", ())
        if not self.is_input:
            yield from (f"`{place}.{name}` is no longer required" for name in was if name not in now)
            return
        # Only the defaults at the top are filled in.
        filled = self.new.defaults if place == "input" else {}
        yield from (f"`{place}.{name}` is newly required" for name in now if name not in was and name not in filled)

    def _branches(self, key: str, old: list[Any], new: list[Any], place: str) -> Iterator[str]:
        for before, after in zip(old, new, strict=False):
            yield from self.compare(before, after, place)
        inner, outer = (old, new) if self.is_input else (new, old)
        harmless = not outer or (key == "anyOf" and 0 < len(inner) < len(outer))
        if len(old) != len(new) and not harmless:
            yield f"`{place}` changes its `{key}`"


def _not_within(inner: Document, outer: Document) -> Iterator[str]:
    """The keywords of `outer` that a value which fits `inner` might fail."""
    if "type" in outer:
        allowed = _types(outer) | ({"integer"} if "number" in _types(outer) else set())
        if "type" not in inner or not _types(inner) <= allowed:
            yield "type"
    if "enum" in outer and ("enum" not in inner or any(value not in outer["enum"] for value in inner["enum"])):
        yield "enum"
    yield from (key for key in _FLOORS if key in outer and (key not in inner or inner[key] < outer[key]))
    yield from (key for key in _CEILINGS if key in outer and (key not in inner or inner[key] > outer[key]))
    yield from (key for key in _EXACT if key in outer and inner.get(key) != outer[key])


def _types(schema: Document) -> set[str]:
    return set(schema["type"]) if isinstance(schema["type"], list) else {schema["type"]}
