"""JSON Schema, on jsonschema-rs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import urldefrag, urljoin

import jsonschema_rs

from flows.message import json
from flows.message.body import JSON, Body
from flows.message.errors import MessageError
from flows.message.formats import FORMATS
from flows.message.schemas.coercion import Coercion, XmlReading
from flows.message.schemas.failures import MAX_FAILURES, Path, SchemaError, path_text, quoted
from flows.message.schemas.json_errors import NO_BRANCH, Failure, errors_of
from flows.message.schemas.json_shapes import JsonShapes
from flows.message.schemas.schema import Schema
from flows.message.schemas.shapes import Shape
from flows.message.stored_files import FOLDER, ReadFile, address_of, name_of, read_address
from flows.message.tables import CsvOptions, fold
from flows.message.values import Value
from flows.message.xml import Nodes

_INLINE = "inline-schema"
_CHECKING_KEYWORDS = {
    keyword.lower(): keyword
    for keyword in (
        *("type", "enum", "format", "pattern", "required", "properties", "additionalProperties", "items"),
        *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "multipleOf"),
        *("additionalItems", "minProperties", "maxProperties", "anyOf", "oneOf", "allOf"),
    )
}
_NESTING_KEYWORDS = {"items", "properties", "additionalProperties", "not", "if", "contains", "const", "propertyNames"}


def read_document(name: str, content: bytes) -> Any:
    try:
        document = json.decode(content, last_key_wins=True)
    except MessageError as error:
        raise MessageError(f"{name} is {error}") from error
    if not isinstance(document, dict):
        raise MessageError(f"{name} is not a JSON Schema, which is an object")
    return document


class JsonSchema(Schema):
    def __init__(self, document: dict[str, Any], name: str, read_file: ReadFile) -> None:
        self.json = document
        self._address = address_of(name or _INLINE)
        self._documents = {self._address: document}
        unreadable: list[MessageError] = []

        def retrieve(address: str) -> Any:
            try:
                stored = self._stored_address(address)
                if stored not in self._documents:
                    self._documents[stored] = read_document(name_of(stored), read_address(stored, read_file))
                return self._documents.setdefault(address, self._documents[stored])
            except MessageError as error:
                unreadable.append(error)
                raise

        try:
            # With a retriever of ours the library fetches nothing itself.
            self._validator = jsonschema_rs.validator_for(
                document, validate_formats=True, retriever=retrieve, base_uri=self._address, mask="it"
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise MessageError(f"$ref: {unreadable[0]}" if unreadable else _explain(error)) from error
        if not name:
            if _lists_bare_fields(document):
                raise MessageError("this schema would accept anything; put its fields under `properties`")
            _check_keywords(document)

    def _stored_address(self, address: str) -> str:
        """A published schema's `$id` moves its references to the web; the files beside it answer for them."""
        identifier = self._documents[self._address].get("$id")
        if isinstance(identifier, str) and "://" in identifier and not address.startswith(FOLDER):
            site = identifier.rpartition("/")[0] + "/"
            if address.startswith(site):
                return self._address.rpartition("/")[0] + "/" + address.removeprefix(site)
        return address

    @cached_property
    def shape(self) -> Shape:
        registry = jsonschema_rs.Registry(list(self._documents.items()), retriever=self._documents.__getitem__)
        return JsonShapes().of_document(self.json, registry.resolver(self._address))

    def accepts(self, value: Value) -> bool:
        try:
            return self._validator.is_valid(value)
        except ValueError:  # dates, bytes or XML nodes
            return False

    def check(self, body: Body, coerce: bool = False, csv: CsvOptions | None = None) -> Body:
        format = FORMATS[body.format]
        if format.is_table:
            body = self._with_declared_headers(body, csv)
            csv = csv or body.options.csv or CsvOptions()
        value, converts = body.value, coerce
        if value is None and format.gives_text:
            raise SchemaError(["the message is empty"])
        if isinstance(value, Nodes):
            if value.is_tree:
                subject = self.subject(value.element)
                # A WSDL promises the schema's types, so the text in an envelope is judged as those.
                converts = coerce or subject is not value.element
                value = XmlReading(coerce).document(subject, self.shape)
            else:
                value = value.scalar()
            csv = None
        elif isinstance(value, bytes):
            raise SchemaError([f"a JSON Schema cannot describe a body of type {body.content_type or 'unknown'}"])
        # A schema of one row, given a table, describes each of its rows.
        is_rows = format.is_table and isinstance(value, list) and self._describes_a_row
        refusals: dict[Path, str] = {}
        if converts:
            coercion = Coercion(csv, has_blanks=format.gives_text or csv is not None)
            value = coercion.convert(value, Shape(items=self.shape) if is_rows else self.shape)
            refusals = coercion.refusals
        try:
            failures = self._failures(value, is_rows, refusals)
        except ValueError:  # dates, bytes or XML nodes, which are checked as the far end would see them
            failures = self._failures(json.decode(json.encode(value)), is_rows, refusals)
        if failures:
            place = _cell_namer(body) if format.is_table else path_text
            hint = "; `coerce: true` converts text" if format.gives_text and not coerce else ""
            raise SchemaError(
                reason if path is None else f"{place(path)}: {reason}{hint if reason.startswith('it is text') else ''}"
                for path, reason in failures
            )
        return Body.of_value(value, JSON, body.options) if coerce else body

    def embedded(self, name: str, place: str) -> dict[str, Any]:
        """The schema, as `name`, and the files that it refers to, as parts of a larger document at `place`."""
        parts: dict[int, tuple[str, str, Any]] = {}
        targets = {}
        for stored, document in self._documents.items():
            address = _joinable(stored)
            address = urldefrag(urljoin(address, str(document.get("$id", "")))).url
            part = parts.setdefault(id(document), (f"{name}.{len(parts) + 1}" if parts else name, address, document))
            targets[_joinable(stored)] = targets[address] = part[0]

        def moved(value: Any, base: str) -> Any:
            if isinstance(value, list):
                return [moved(item, base) for item in value]
            if not isinstance(value, dict):
                return value
            copy = {key: moved(item, base) for key, item in value.items()}
            if isinstance(reference := value.get("$ref"), str):
                address, fragment = urldefrag(reference)
                if target := targets.get(urljoin(base, address)):
                    is_anchor = fragment and not fragment.startswith("/")
                    copy["$ref"] = f"#{fragment}" if is_anchor else f"{place}{target}{fragment}"
            return copy

        return {
            part: {key: value for key, value in moved(document, base).items() if key != "$id"}
            for part, base, document in parts.values()
        }

    @property
    def _describes_a_row(self) -> bool:
        return not self.shape.is_list and bool(self.shape.properties)

    def _with_declared_headers(self, body: Body, csv: CsvOptions | None) -> Body:
        """A table that was not opened with this schema's columns in mind is opened again, if that would matter."""
        options, columns = body.options.csv or csv or CsvOptions(), self.columns
        if not columns or (body.options.csv and options.optional_columns == columns):
            return body
        try:
            header = body.value[0].keys() if isinstance(body.value, list) and body.value else columns
            folded = set(map(fold, columns))
            if any(name in columns for name in header) and not any(
                name not in columns and fold(name) in folded for name in header
            ):
                return body
        except MessageError:
            pass  # perhaps a title stands above the header
        read_options = replace(body.options, csv=replace(options, optional_columns=columns))
        return Body.of_bytes(body.raw, body.content_type, read_options)

    def _failures(self, value: Value, is_rows: bool, refusals: dict[Path, str]) -> list[Failure]:
        if all(map(self._validator.is_valid, value)) if is_rows else self._validator.is_valid(value):
            return []
        reasons: dict[Path | None, dict[str, None]] = {}
        for path, reason in islice(self._errors(value, is_rows), 4 * MAX_FAILURES):
            # Why text was not converted says more than that it is of the wrong type.
            below = {at: why for at, why in refusals.items() if path is not None and at[: len(path)] == path}
            is_explained = path in below or (below and reason == NO_BRANCH)
            for at, why in below.items() if is_explained else [(path, reason)]:
                reasons.setdefault(at, {})[why] = None
        return [(path, reason) for path, found in reasons.items() for reason in found]

    def _errors(self, value: Value, is_rows: bool) -> Iterator[Failure]:
        if not is_rows:
            yield from errors_of(self._validator, self.shape, value)
            return
        for index, row in enumerate(value):
            if not self._validator.is_valid(row):
                for path, reason in errors_of(self._validator, self.shape, row):
                    yield None if path is None else (index, *path), reason


def _check_keywords(schema: Any) -> None:
    """JSON Schema ignores a keyword that it does not know, so a misspelled one would check nothing."""
    if not isinstance(schema, dict):
        return
    for key in schema.keys() - _CHECKING_KEYWORDS.values():
        if not key.startswith("x-") and (likely := get_close_matches(key.lower(), _CHECKING_KEYWORDS, 1, 0.85)):
            raise MessageError(f"`{key}` is no JSON Schema keyword; did you mean `{_CHECKING_KEYWORDS[likely[0]]}`?")
    for child in (*schema.get("properties", {}).values(), schema.get("items")):
        _check_keywords(child)


def _lists_bare_fields(schema: dict[str, Any]) -> bool:
    return bool(schema) and all(
        key not in _NESTING_KEYWORDS and isinstance(field, dict) and "type" in field for key, field in schema.items()
    )


def _cell_namer(body: Body) -> Callable[[Path], str]:
    """Rows are numbered as a spreadsheet shows them: titles, the header and empty rows count."""
    numbers = [number for number, _ in body.numbered_rows()]

    def name(path: Path) -> str:
        if not path or not isinstance(path[0], int) or path[0] >= len(numbers):
            return path_text(path)
        return f"row {numbers[path[0]]}" + "".join(f", column {quoted(str(column))}" for column in path[1:2])

    return name


def _explain(error: Exception) -> str:
    if not isinstance(error, jsonschema_rs.ValidationError):
        return f"this is not a JSON Schema: {error}"
    place = "/".join(map(str, error.instance_path))
    if place.endswith("type") and error.kind.name == "anyOf":
        types = "string, integer, number, boolean, object, array or null"
        return f"this is not a JSON Schema: {place} is {json.encode(error.instance).decode()}, not one of {types}"
    return f"this is not a JSON Schema: {f'at {place}, ' if place else ''}{error.message.replace(FOLDER, '')}"


def _joinable(address: str) -> str:
    # urljoin leaves alone any scheme that it does not know.
    return address.replace("stored:", "file:", 1) if address.startswith("stored:") else address
