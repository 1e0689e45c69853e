"""JSON Schema, on jsonschema-rs."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs

from flows.message import csv as csv_format
from flows.message import json
from flows.message.body import JSON, Body
from flows.message.csv import CsvOptions
from flows.message.errors import MessageError
from flows.message.schemas.coercion import Coercion, XmlReading
from flows.message.schemas.failures import MAX_FAILURES, UNFINISHED, Path, SchemaError, path_text, quoted
from flows.message.schemas.json_shapes import shape_of
from flows.message.schemas.schema import Schema
from flows.message.schemas.shapes import Shape
from flows.message.stored_files import FOLDER, ReadFile, address_of, name_of, read_address
from flows.message.tables import fold
from flows.message.values import Value
from flows.message.xml import Nodes

# The library builds every error before it gives one, so it is shown at most this many values at a time.
MAX_VALUES_AT_ONCE = 10_000
ROWS_AT_ONCE = 100

_INLINE = "inline-schema"
_TEXT_FORMATS = ("csv", "form", "multipart", "xml")


def read_document(name: str, content: bytes) -> Any:
    try:
        document = json.decode(content)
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
        return shape_of(self.json, registry.resolver(self._address))

    def check(self, body: Body, coerce: bool = False, csv: CsvOptions | None = None) -> Body:
        format = body.format
        if format == "csv":
            body = self._with_declared_headers(body, csv)
            csv = csv or body.options.csv
        value = body.value
        if isinstance(value, Nodes):
            is_tree = value.is_tree
            value = XmlReading(coerce).document(value.element, self.shape) if is_tree else value.scalar()
            csv = None
        elif isinstance(value, bytes):
            raise SchemaError([f"a JSON Schema cannot describe a body of type {body.content_type or 'unknown'}"])
        # A schema of one row, given a table, describes each of its rows.
        is_rows = format == "csv" and isinstance(value, list) and self._describes_a_row
        refusals: dict[Path, str] = {}
        if coerce:
            coercion = Coercion(csv, has_blanks=format in _TEXT_FORMATS or csv is not None)
            value = coercion.convert(value, Shape(items=self.shape) if is_rows else self.shape)
            refusals = coercion.refusals
        written = value
        try:
            is_valid = self._is_valid(written, is_rows)
            failures = [] if is_valid else self._failures(written, is_rows, refusals)
        except ValueError:  # dates, bytes or XML nodes, which are checked as the far end would see them
            written = json.decode(json.encode(value))
            failures = [] if self._is_valid(written, is_rows) else self._failures(written, is_rows, refusals)
        if failures:
            place = _cell_namer(body) if format == "csv" else path_text
            hint = "; `coerce: true` converts text" if format in _TEXT_FORMATS and not coerce else ""
            raise SchemaError(
                reason if path is None else f"{place(path)}: {reason}{hint if reason.startswith('it is text') else ''}"
                for path, reason in failures
            )
        return Body.of_value(value, JSON, body.options) if coerce else body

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

    def _is_valid(self, value: Value, is_rows: bool) -> bool:
        return all(map(self._validator.is_valid, value)) if is_rows else self._validator.is_valid(value)

    def _failures(self, value: Value, is_rows: bool, refusals: dict[Path, str]) -> list[tuple[Path | None, str]]:
        reasons: dict[Path | None, dict[str, None]] = {}
        for path, reason in islice(self._errors(value, is_rows), 4 * MAX_FAILURES):
            # Why text was not converted says more than that it is of the wrong type.
            below = {at: why for at, why in refusals.items() if path is not None and at[: len(path)] == path}
            is_explained = path in below or (below and "listed in the '" in reason)
            for at, why in below.items() if is_explained else [(path, reason)]:
                reasons.setdefault(at, {})[why] = None
        return [(path, reason) for path, found in reasons.items() for reason in found]

    def _errors(self, value: Value, is_rows: bool) -> Iterator[tuple[Path | None, str]]:
        if is_rows:
            for index, row in enumerate(value):
                if not self._validator.is_valid(row):
                    yield from (
                        (path if path is None else (index, *path), why) for path, why in self._errors(row, False)
                    )
        elif _is_small(value):
            yield from map(_worded, self._validator.iter_errors(value))
        else:
            yield from self._errors_of_large(value)

    def _errors_of_large(self, value: Value) -> Iterator[tuple[Path | None, str]]:
        """The first failure, and if the body is a plain list, those of the items after it."""
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            first = _worded(error)
        if not (first[0] and isinstance(value, list) and self.shape.items and not self.shape.leading_items):
            yield from (first, (None, UNFINISHED))
            return
        yield first
        for start in range(int(first[0][0]), len(value), ROWS_AT_ONCE):
            rows = value[start : start + ROWS_AT_ONCE]
            if not _is_small(rows):
                yield None, UNFINISHED
                return
            for path, reason in map(_worded, self._validator.iter_errors(rows)):
                if path:
                    yield (start + int(path[0]), *path[1:]), reason


def _worded(error: jsonschema_rs.ValidationError) -> tuple[Path, str]:
    message = error.message
    if error.kind.name == "type" and isinstance(error.instance, str):
        message = message.replace("it is not", "it is text, not", 1)
    return tuple(error.instance_path), message


def _is_small(value: Value) -> bool:
    count, pending = 0, [value]
    while pending and count <= MAX_VALUES_AT_ONCE:
        if isinstance(container := pending.pop(), dict | list):
            count += len(container)
            pending += islice(container.values() if isinstance(container, dict) else container, MAX_VALUES_AT_ONCE)
    return count <= MAX_VALUES_AT_ONCE


def _cell_namer(body: Body) -> Callable[[Path], str]:
    """Rows are numbered as a spreadsheet shows them: titles, the header and empty rows count."""
    numbers = [number for number, _ in csv_format.stream(io.StringIO(body.text, newline=""), body.options.csv)]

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
