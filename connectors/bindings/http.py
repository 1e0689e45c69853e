"""The binding of kind `http`: each action and each poll is a request made from templates."""

import re
from collections.abc import Awaitable, Iterator, Mapping
from dataclasses import dataclass, replace

from connectors.bindings.base import Binding, Event, Input, Polled
from connectors.bindings.files import FileBinding, check_action_names, check_use, scope
from connectors.connection import ConnectionView
from connectors.context import Context
from connectors.http.request import with_query
from connectors.wire import ActionFailed, OutboundRequest, Reply, retry_after
from flows.language.catalog.keys import NODE, record
from flows.language.catalog.manifest import SECRET_NAME
from flows.language.catalog.model import ActionSpec, Manifest
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.expressions.values import as_text, items, settle
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, Values, table, unexpected
from flows.language.readers.http import HEADER_NAME, MEDIA_TYPE, METHOD, PAGES, QUERY, SETTABLE_HEADER
from flows.language.readers.plain import map_of, text_of
from flows.language.readers.templated import VALUE, compile_text, constant, expression
from flows.language.steps import Evaluator, Pages, TextEvaluator
from flows.language.token import Response, Token
from flows.message import json
from flows.message.body import JSON, Body
from flows.message.errors import MessageError
from flows.message.values import Value

_WITHOUT_BODY = ("GET", "HEAD", "DELETE", "OPTIONS")
_ONE_INPUT = re.compile(r"""\{\{\s*input(?:\.(\w+)|\[["']([^"'\\]*)["']\])\s*\}\}""")
_SEE_THE_REPLY = ("result", "pages")


def _path(node: Node, reader: Reader) -> TextEvaluator:
    if not text_of(node, "a path").startswith(("/", "?")) and node.text:
        raise unexpected(node, "a path that begins with /")
    compiled = compile_text(node, reader, "path")
    return compiled.evaluate if "{" in node.text else constant(node.text)


def _body(node: Node, reader: Reader) -> Evaluator:
    """A field that is just an input is left out where that input was."""
    if node.kind != "map":
        return VALUE.read(node, reader)
    fields = []
    for name, (_, value) in node.entries.items():
        only = _ONE_INPUT.fullmatch(value.text)
        fields.append((name, only and (only[1] or only[2]), reader.read(value, BODY)))

    def evaluate(token: Token) -> Value:
        input = token.locals["input"]
        return {name: field(token) for name, source, field in fields if not source or source in input}

    return evaluate


def _headers(node: Node, reader: Reader) -> tuple[tuple[str, Evaluator], ...]:
    return tuple((name.lower(), value) for name, value in map_of(VALUE, SETTABLE_HEADER).read(node, reader).items())


BODY = Type("value with templates", _body)
_KEY_HEADER = Type("header name", lambda node, reader: None if node.is_null else HEADER_NAME.read(node, reader))
_HEADERS = Type("map of templates", _headers)
_SIMULATE_KEYS = table(Key("query", QUERY, "Parameters to add."), Key("headers", _HEADERS, "Headers to add."))
ACTION_KEYS = table(
    Key("method", METHOD, "The request's method.", required=True),
    Key("path", Type("template", _path), "What follows the base address.", required=True),
    Key("query", QUERY, "Parameters. A list repeats one, and null leaves it out."),
    Key("headers", _HEADERS, "Headers. Null leaves one out."),
    Key("body", BODY, "The body, in place of the whole input. `null` sends none."),
    Key("content_type", MEDIA_TYPE, "How the body is written.", default=JSON),
    Key("result", expression(), "The result within the reply, which is `$` here."),
    Key("pages", PAGES, "How to gather a list that comes in pages."),
    Key("idempotency_header", _KEY_HEADER, "The header for a keyed action's key.", default="Idempotency-Key"),
    Key("simulate", record(_SIMULATE_KEYS), "What tells the far end not to commit, in a dry run."),
)
POLL_KEYS = table(
    replace(ACTION_KEYS["method"], required=False, default="GET"),
    *(ACTION_KEYS[name] for name in ("path", "query", "headers", "body", "content_type")),
    Key("items", expression("held"), "The list of events within the reply, which is `$` here."),
    Key("watermark", expression(), "What the next request gets as `watermark`. Null keeps the last one."),
    Key("more", expression("boolean"), "Whether the next poll should follow at once."),
)
_REPLY_KEYS = ("items", "watermark", "more")
_ASKING = ("input", "connection", "watermark")
KEYS = table(
    Key("actions", NODE, "The request of each action."),
    Key("triggers", NODE, "The request of each poll."),
)


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: TextEvaluator
    content_type: str
    idempotency_header: str | None
    sends_body: bool
    query: tuple[tuple[str, Evaluator], ...] = ()
    headers: tuple[tuple[str, Evaluator], ...] = ()
    body: Evaluator | None = None
    result: Evaluator | None = None
    pages: Pages | None = None
    simulate: Values | None = None


@dataclass(frozen=True, slots=True)
class Poll:
    operation: Operation
    items: Evaluator | None
    watermark: Evaluator | None
    more: Evaluator | None


class HttpBinding(FileBinding):
    def __init__(
        self, manifest: Manifest, values: Values, operations: Mapping[str, Operation], polls: Mapping[str, Poll]
    ) -> None:
        super().__init__(manifest, values)
        self.operations = operations
        self.polls = polls

    def unsupported(self, name: str) -> str | None:
        known = name in self.operations or name in self.polls
        return None if known else f"the http binding of `{self.manifest.name}` has no `{name}`"

    def simulates(self, action: str) -> bool:
        return bool(self.operations[action].simulate)

    def pages(self, action: str) -> Pages | None:
        return self.operations[action].pages

    def key_header(self, action: str) -> str | None:
        return self.operations[action].idempotency_header

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        return self._build(self.operations[action], scope(input=input, connection=connection.fields), connection)

    def _build(self, operation: Operation, token: Token, connection: ConnectionView) -> OutboundRequest:
        base, path = self.base_url(connection), operation.path(token)
        url = base.removesuffix("/") + path if path[:1] == "/" else base + path
        if operation.query:
            url = with_query(url, list(_pairs(operation.query, token)))
        headers = list(_pairs(operation.headers, token)) if operation.headers else []
        value = None if not operation.sends_body else operation.body(token) if operation.body else token.locals["input"]
        if value is None:
            return OutboundRequest(operation.method, url, headers, None)
        content_type = operation.content_type
        if content_type == JSON:
            raw = json.encode(value)
        else:
            body = Body.of_value(value, content_type)
            raw, content_type = body.raw, body.content_type
        if not headers or "content-type" not in dict(headers):
            headers.append(("content-type", content_type))
        return OutboundRequest(operation.method, url, headers, raw)

    def send(self, action: str, input: Input, request: OutboundRequest, context: Context) -> Awaitable[Reply]:  # type: ignore[override]
        if context.simulate:
            marks = self.operations[action].simulate or {}
            token = scope(input=input, connection=context.connection.fields)
            url = with_query(request.url, list(_pairs(marks.get("query", ()), token)))
            headers = [*request.headers, *_pairs(marks.get("headers", ()), token)]
            request = OutboundRequest(request.method, url, headers, request.body)
        return context.http(request)

    def refusal(self, action: str, reply: Reply) -> ActionFailed | None:
        return None if 200 <= reply.status < 300 else ActionFailed(str(reply.status))

    def result(self, action: str, body: Body) -> Body:
        result = self.operations[action].result
        return body if result is None else Body.of_value(result(scope(body)), None, body.options)

    async def poll(self, trigger: str, input: Input, watermark: Value, context: Context) -> Polled:
        poll = self.polls[trigger]
        names = {"input": input, "connection": context.connection.fields, "watermark": watermark}
        reply = await context.http(self._build(poll.operation, scope(**names), context.connection))
        if reply.status in (204, 304):
            return Polled(())
        if not 200 <= reply.status < 300:
            raise ActionFailed(str(reply.status), retry_after=retry_after(reply.header("retry-after")))
        token = scope(Body.of_bytes(reply.body, reply.header("content-type") or ""), **names)
        token.response = Response(reply.status, reply.headers)
        found = poll.items(token) if poll.items else token.body.value
        if found is None:
            # Taking a missing list for an empty one would move the watermark past the events.
            raise MessageError("the binding's `items` found no list in the reply; add `?? []` if that means none")
        token.locals["items"] = found = items(found)
        new = settle(poll.watermark(token)) if poll.watermark else None
        more = poll.more is not None and new not in (None, watermark) and poll.more(token)
        return Polled([Event(settle(each)) for each in found], new, bool(more))


def _pairs(named: tuple[tuple[str, Evaluator], ...], token: Token) -> Iterator[tuple[str, str]]:
    for name, evaluate in named:
        given = evaluate(token)
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, dict | list | bytes):
                raise MessageError(f"`{name}` can only be text, a number, a boolean or a list of them")
            if value is not None:
                yield name, as_text(value)


def make(manifest: Manifest, values: Values, reader: Reader, root: Node) -> Binding:
    if "actions" not in values and "triggers" not in values:
        raise Invalid("a binding needs the key `actions`, or `triggers`")
    if "actions" in values and values["actions"].kind != "map":
        raise unexpected(values["actions"], "a map of actions to requests")
    if "actions" in values:
        check_action_names(root, manifest, reader)
    operations = {}
    for name, (_, node) in values["actions"].entries.items() if "actions" in values else ():
        if spec := manifest.actions.get(name):
            read = Type("request", lambda node, _, spec=spec: _operation(node, spec, manifest, reader))  # type: ignore[misc]
            operations[name] = reader.read(node, read, name)
    polls = _polls(values["triggers"], manifest, reader) if "triggers" in values else {}
    return HttpBinding(manifest, values, operations, polls)


def _operation(node: Node, spec: ActionSpec, manifest: Manifest, reader: Reader) -> Operation:
    reader.uses = []
    values, entries = reader.read_map(node, ACTION_KEYS), node.entries
    method = values["method"]
    for use in reader.uses:
        sees_reply = use.keys[1] in _SEE_THE_REPLY
        roots = ("input", "connection") if not sees_reply else ("$", "response") if use.keys[1] == "pages" else ("$",)
        check_use(use, roots, manifest, reader)
        for path in use.compiled.paths if spec.input.listed else ():
            if path.root == "input" and path.steps and (name := str(path.steps[0])) not in spec.input.fields:
                problem = f"the input has no `{excerpt(name)}`{suggestion(name, spec.input.fields)}"
                reader.source.error(use.node.locate(reader.source.text, path.start, path.end), problem)
    for part in ("headers", "query"):
        for name, (key, value) in entries[part].value.entries.items() if part in entries else ():
            if SECRET_NAME.search(name) and "{{" not in value.text:
                reader.source.error(key, "a binding carries no credential; declare `auth`, and put it in a connection")
    if not spec.writes and method in ("PUT", "PATCH", "DELETE"):
        raise Invalid(f"the manifest says that this action only reads, and a {method} writes", entries["method"].value)
    if method in ("GET", "HEAD") and "body" in entries and not entries["body"].value.is_null:
        raise Invalid(f"a {method} sends no body; use `query`", entries["body"].key)
    if "simulate" in entries:
        if spec.dry_run != "simulate":
            raise Invalid("`simulate` needs `dry_run: simulate` in the manifest", entries["simulate"].key)
        if not any(values["simulate"].values()):
            raise Invalid("`simulate` adds nothing to the request, so it would be committed", entries["simulate"].key)
    return Operation(sends_body="body" in entries or method not in _WITHOUT_BODY, **values)


def _polls(triggers: Node, manifest: Manifest, reader: Reader) -> dict[str, Poll]:
    if triggers.kind != "map":
        raise unexpected(triggers, "a map of triggers to requests")
    reader.context = replace(reader.context, locals=(*_ASKING, "items"))
    polled = [name for name, spec in manifest.triggers.items() if spec.kind == "poll"]
    polls = {}
    for name, (key, node) in triggers.entries.items():
        if name in polled:
            polls[name] = reader.read(node, Type("request", lambda node, _: _poll(node, manifest, reader)), name)
        else:
            reader.source.error(key, f"the manifest has no poll `{excerpt(name)}`{suggestion(name, polled)}")
    return polls


def _poll(node: Node, manifest: Manifest, reader: Reader) -> Poll:
    reader.uses = []
    values = reader.read_map(node, POLL_KEYS)
    for use in reader.uses:
        answered = ("$", "response") if use.keys[1] == "items" else ("$", "response", "items")
        check_use(use, (*_ASKING, *answered) if use.keys[1] in _REPLY_KEYS else _ASKING, manifest, reader)
    if values["method"] not in ("GET", "POST"):
        reader.source.error(node.entries["method"].value, "a poll only reads, so it is a GET or a POST")
    if "body" in values and values["method"] == "GET":
        reader.source.error(node.entries["body"].key, "a GET sends no body; use `query`")
    if "more" in values and "watermark" not in values:
        reader.source.error(node.entries["more"].key, "`more` needs a `watermark`, or it would ask the same again")
    of_reply = [values.pop(name, None) for name in _REPLY_KEYS]
    return Poll(Operation(idempotency_header=None, sends_body=values["method"] == "POST", **values), *of_reply)
