"""Finding and wording what a JSON Schema validator objects to, in bounded time and memory.

The library builds every error, and under `anyOf` every error of every branch, before it gives the first.
So it is asked about a large value only in ways that keep that number small.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from jsonschema_rs import ValidationError

from flows.message.schemas.failures import UNFINISHED, Path, path_text
from flows.message.schemas.shapes import ANYTHING, Shape
from flows.message.values import Value

MAX_VALUES_AT_ONCE = 10_000
ROWS_AT_ONCE = 100
NO_BRANCH = "it fits none of the alternatives that the schema offers"

Failure = tuple[Path | None, str]  # without a path, a remark on the list itself


def errors_of(validator: Any, shape: Shape, value: Value) -> Iterator[Failure]:
    """`value` is known not to be valid."""
    if _is_small(value):
        yield from _worded(validator.iter_errors(value))
        return
    if (path := _large_alternative(value, shape, ())) is not None:
        yield (), f"it does not fit, and {path_text(path)} is too large to say where, under anyOf or oneOf"
        return
    try:
        validator.validate(value)
    except ValidationError as error:
        first, reason = next(_worded([error]))
    yield first, reason
    if not (first and isinstance(value, list) and shape.items and not shape.leading_items):
        yield None, UNFINISHED
        return
    for start in range(int(first[0]), len(value), ROWS_AT_ONCE):
        rows = value[start : start + ROWS_AT_ONCE]
        if not _is_small(rows):
            yield None, UNFINISHED
            return
        for path, reason in _worded(validator.iter_errors(rows)):
            if path:
                yield (start + int(path[0]), *path[1:]), reason


def _worded(errors: Iterable[ValidationError]) -> Iterator[tuple[Path, str]]:
    for error in errors:
        path, message = tuple(error.instance_path), error.message
        if "is not valid under any of the schemas" in message and (context := getattr(error.kind, "context", None)):
            # Where one branch alone is of the right type, that one was meant.
            likely = [branch for branch in context if not any(_is_wrong_type(each, path) for each in branch)]
            yield from _worded(likely[0]) if len(likely) == 1 else [(path, NO_BRANCH)]
        elif _is_wrong_type(error, path) and isinstance(error.instance, str):
            yield path, message.replace("it is not", "it is text, not", 1)
        else:
            yield path, message


def _is_wrong_type(error: ValidationError, path: Path) -> bool:
    return error.kind.name == "type" and tuple(error.instance_path) == path


def _is_small(value: Value) -> bool:
    count, pending = 0, [value]
    while pending and count <= MAX_VALUES_AT_ONCE:
        if isinstance(container := pending.pop(), dict | list):
            count += len(container)
            pending += islice(container.values() if isinstance(container, dict) else container, MAX_VALUES_AT_ONCE)
    return count <= MAX_VALUES_AT_ONCE


def _large_alternative(value: Value, shape: Shape, path: Path) -> Path | None:
    if shape is ANYTHING:
        return None
    if shape.has_alternatives:
        return None if _is_small(value) else path
    for step, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, dict | list):
            child_shape = shape.child(step) if isinstance(step, str) else shape.item(step)
            if (found := _large_alternative(child, child_shape, (*path, step))) is not None:
                return found
    return None
