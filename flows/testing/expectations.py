"""Holds what a simulation did against what its Test section expects."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from connectors.calls import Call, HeaderPairs
from flows.delivery.recording.record import Forked
from flows.engine.places import step_of
from flows.language.program import FlowTest
from flows.language.token import Headers
from flows.message import charsets, json
from flows.message.body import DEFAULT_OPTIONS, Body, ReadOptions
from flows.message.errors import MessageError
from flows.message.formats import FORMATS
from flows.message.formats.form import gather
from flows.message.storage import unpack
from flows.message.text import text_of
from flows.message.values import Value
from flows.testing.differences import differences, fields_of, path_text, shown
from flows.testing.simulation import Simulation


def written(value: Value, content_type: str, options: ReadOptions = DEFAULT_OPTIONS) -> tuple[bytes, str]:
    """A test's body, and its content type. Text is the body itself; other values are written as the type says.

    It is in the charset in which a flow with these `options` will read it.
    """
    if value is None or isinstance(value, bytes):
        return value or b"", content_type
    if isinstance(value, str):
        content_type = content_type or ("application/xml" if value.lstrip().startswith("<") else "text/plain")
        return charsets.encode(value, options.charset_of(value.encode(), content_type)), content_type
    body = Body.of_value(value, content_type or None)
    format, is_named = FORMATS[body.format], DEFAULT_OPTIONS.charset_of(body.raw, body.content_type)
    if options.charset and format.is_written and format.gives_text and not is_named:
        return Body.of_value(value, f"{body.content_type}; charset={options.charset}").raw, body.content_type
    return body.raw, body.content_type


def as_written(packed: bytes) -> Value:
    """A stored value as a test can spell it: dates and XML become text."""
    value = unpack(packed)
    with suppress(MessageError):
        return json.decode(json.encode(value))
    return value


def unmet(test: FlowTest, simulation: Simulation) -> Iterator[str]:
    """One line for each thing that is not as expected."""
    expect, error = test.expect, simulation.error
    problems = _problems(test, simulation)
    first = next(problems, None)
    foreseen = "outcome" in expect or "status" in expect
    # Otherwise `expect_sent: {step: []}` would pass for any flow that breaks before that step.
    if error is not None and (first is not None or not foreseen):
        where = f" in step `{error.step}`" if error.step else ""
        advice = "" if foreseen else ". If this is meant to fail, give the test `expect_status` or `expect_outcome`"
        yield f"the delivery ended as {error.outcome}{where}: {' '.join(error.message.split())}{advice}"
    if first is not None:
        yield first
        yield from problems


def _problems(test: FlowTest, simulation: Simulation) -> Iterator[str]:
    expect, answer = test.expect, simulation.answer
    for step, expected in test.expect_sent.items():
        yield from _calls(step, expected, [call for call in simulation.port.made if step_of(call.place) == step])
    for part in ("outcome", "status"):
        if part in expect and expect[part] != getattr(answer, part):
            yield f"{part}: expected {expect[part]}, found {getattr(answer, part)}"
    yield from _headers("answer", expect.get("headers", {}), [("content-type", answer.content_type), *answer.headers])
    if "body" in expect:
        yield from _body("answer body", expect["body"], answer.body, answer.content_type)
    if "forks" in expect:
        yield from _forks(expect["forks"], simulation.rerun_data.forks)
    if "kv" in expect:
        yield from _values(
            "kv", expect["kv"], {key: as_written(put) for key, put in simulation.rerun_data.puts.items()}
        )


def _calls(step: str, expected: Sequence[Mapping[str, Value]], calls: Sequence[Call]) -> Iterator[str]:
    if len(expected) != len(calls):
        yield f"`{step}`: expected {len(expected)} call{'s' * (len(expected) != 1)}, found {len(calls)}"
    for number, (wanted, call) in enumerate(zip(expected, calls, strict=False), 1):
        where = f"`{step}` call {number}" if len(calls) > 1 else f"`{step}`"
        # With `query`, the address may leave its parameters out.
        bare = "query" in wanted and "?" not in wanted.get("url", "")
        for part, found in (("method", call.method), ("url", call.url.partition("?")[0] if bare else call.url)):
            if part in wanted and wanted[part] != found:
                yield f"{where} {part}: {_contrast(wanted[part], found)}"
        if "query" in wanted:
            yield from _query(where, wanted["query"], call.url)
        yield from _headers(where, wanted.get("headers", {}), call.headers)
        if "body" in wanted:
            yield from _body(f"{where} body", wanted["body"], call.body or b"", call.content_type)


def _query(where: str, expected: Mapping[str, Value], url: str) -> Iterator[str]:
    query = gather(parse_qsl(urlsplit(url).query, keep_blank_values=True))
    for name, given in expected.items():
        texts = [text_of(each, f"the parameter {name}") for each in (given if isinstance(given, list) else [given])]
        wanted = None if given is None or not texts else texts if len(texts) > 1 else texts[0]
        if wanted != query.get(name):
            yield f"{where} query {name}: {_contrast(wanted, query.get(name))}"


def _headers(where: str, expected: Mapping[str, str], pairs: HeaderPairs) -> Iterator[str]:
    found = Headers(pairs)
    for name, wanted in expected.items():
        if wanted != found.get(name):
            yield f"{where} header {name}: {_contrast(wanted, found.get(name))}"


def _forks(expected: Sequence[Mapping[str, Value]], forks: Sequence[Forked]) -> Iterator[str]:
    if len(expected) != len(forks):
        yield f"forks: expected {len(expected)}, found {len(forks)}"
    for number, (wanted, fork) in enumerate(zip(expected, forks, strict=False), 1):
        if wanted.get("to", fork.target) != fork.target:
            yield f"fork {number} to: {_contrast(wanted['to'], fork.target)}"
        if "body" in wanted:
            yield from _body(f"fork {number} body", wanted["body"], fork.body, fork.content_type)


def _body(where: str, expected: Value, raw: bytes, content_type: str) -> Iterator[str]:
    found = fields_of(raw, content_type)
    if isinstance(expected, str) and expected != found:
        expected = fields_of(written(expected, content_type)[0], content_type)
    return _values(where, expected, found)


def _values(where: str, expected: Value, found: Value) -> Iterator[str]:
    for kind, path, before, after, renamed in differences(expected, found):
        field = f"{where} {path_text(path)}"
        if kind == "added":
            yield f"{field}: not expected, found {shown(after)}"
        elif kind == "removed":
            yield f"{field}: expected {shown(before)}, but it is missing"
        elif kind == "renamed":
            yield f"{field}: expected {shown(before)}, found it as {path_text((*path[:-1], renamed))}"
        else:
            yield f"{field}: {_contrast(before, after)}"


def _contrast(expected: Value, found: Value) -> str:
    return f"expected {shown(expected, found)}, found {shown(found, expected)}"
