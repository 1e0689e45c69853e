"""The polling triggers of a binding of kind `http`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from connectors.bindings.base import Binding, Event, Input, Polled
from connectors.bindings.context import Context
from connectors.bindings.files import check_use, scope
from connectors.bindings.http import ACTION_KEYS, HttpBinding, Operation
from connectors.outcomes import retry_after
from connectors.wire import ActionFailed
from flows.language.catalog.model import Manifest
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.expressions.values import items, settle
from flows.language.nodes import Node
from flows.language.readers.base import Key, Reader, Type, Values, table, unexpected
from flows.language.readers.templated import expression
from flows.language.steps import Evaluator
from flows.language.token import Response
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.values import Value

POLL_KEYS = table(
    replace(ACTION_KEYS["method"], required=False, default="GET"),
    *(ACTION_KEYS[name] for name in ("path", "query", "headers", "body", "content_type")),
    Key("items", expression("held"), "The list of events within the reply, which is `$` here."),
    Key("watermark", expression(), "What the next request gets as `watermark`. Null keeps the last one."),
    Key("more", expression("boolean"), "Whether the next poll should follow at once."),
)
_REPLY_KEYS = ("items", "watermark", "more")
_ASKING = ("input", "connection", "watermark")


@dataclass(frozen=True, slots=True)
class Poll:
    operation: Operation
    items: Evaluator | None
    watermark: Evaluator | None
    more: Evaluator | None


class PollingBinding(HttpBinding):
    polls: Mapping[str, Poll]

    def unsupported(self, name: str) -> str | None:
        return None if name in self.polls else super().unsupported(name)

    async def poll(self, trigger: str, input: Input, watermark: Value, context: Context) -> Polled:
        poll = self.polls[trigger]
        names = {"input": input, "connection": context.connection.fields, "watermark": watermark}
        reply = await context.http(self.build(poll.operation, scope(**names), context.connection))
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


def make(manifest: Manifest, values: Values, operations: Mapping[str, Operation], reader: Reader) -> Binding:
    if values["triggers"].kind != "map":
        raise unexpected(values["triggers"], "a map of triggers to requests")
    reader.context = replace(reader.context, locals=(*_ASKING, "items"))
    polled = [name for name, spec in manifest.triggers.items() if spec.kind == "poll"]
    binding, polls = PollingBinding(manifest, values, operations), {}
    for name, (key, node) in values["triggers"].entries.items():
        if name in polled:
            polls[name] = reader.read(node, Type("request", lambda node, _: _poll(node, manifest, reader)), name)
        else:
            reader.source.error(key, f"the manifest has no poll `{excerpt(name)}`{suggestion(name, polled)}")
    binding.polls = polls
    return binding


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
