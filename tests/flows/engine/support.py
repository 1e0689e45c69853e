"""Runs real flow text through the engine, against a port that records what it is asked."""

import asyncio
import inspect
from dataclasses import dataclass, field
from textwrap import dedent

from connectors.calls import CallFailed, Reply
from flows.engine.errors import FlowError
from flows.engine.planner import plan
from flows.engine.run import Run
from flows.language.compiler import compile_flow
from flows.language.token import RequestParts, Token
from flows.message import json
from flows.message.body import Body

JSON = "application/json"
CONFIG = {"FAR": "https://far.example"}


def source_of(text, name="main"):
    head = f"flow: {name}\ntenant: acme\neffects: [http_egress, kv_read, kv_write]\nconfig: [FAR]\n"
    return head + dedent(text)


@dataclass
class Others:
    flows: dict = field(default_factory=dict)
    hard_limit: int = 2**30

    def read_file(self, name):
        return None

    def find_flow(self, name):
        return (source_of(self.flows[name], name), self) if name in self.flows else None


def planned(text, others, name="main"):
    compilation = compile_flow(source_of(text, name), others)
    assert compilation.program, [finding.render(name) for finding in compilation.findings]
    return plan(compilation.program)


def reply(body=None, status=200, headers=(), content_type=JSON):
    raw = body if isinstance(body, bytes) else json.encode(body)
    return Reply(status, [("content-type", content_type), *headers], raw)


def refusal(status=400, failure="fatal", body=None):
    return CallFailed(failure, f"the far end answered {status}", reply=reply(body, status))


def echo(call):
    return reply(call.body or b"{}")


class RecordingPort:
    """`far_end` is given each call, and returns a Reply or an exception, at once or by a coroutine."""

    def __init__(self, far_end, others, max_size, store):
        self.far_end = far_end
        self.others = others
        self.max_size = max_size
        self.store = dict(store)
        self.calls = []
        self.forks = []
        self.events = []

    async def call(self, call):
        self.calls.append(call)
        self.events.append(("call", call.place))
        answer = self.far_end(call)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, Exception):
            raise answer
        return answer

    def hide(self, texts):
        pass

    async def kv_get(self, place, key, for_update):
        return self.store.get(key)

    async def kv_put(self, key, value, ttl):
        self.store[key] = value
        self.events.append(("put", key, ttl))

    def fork(self, place, target, token):
        self.forks.append((place, target, token))

    async def open_correlation(self, place, opening):
        self.events.append(("open", opening))

    def cancel_correlation(self, key):
        self.events.append(("cancel", key))

    def flow(self, name):
        return planned(self.others.flows[name], self.others, name), {"FAR": f"https://{name}.example"}


class Delivery:
    def __init__(self, text, message=None, *, content_type=JSON, far_end=echo, flows=None, max_size=2**20, store=()):
        others = Others(flows or {})
        compiled = planned(text, others)
        raw = message if isinstance(message, bytes) else json.encode(message)
        body = Body.of_bytes(raw, content_type, compiled.program.read_options)
        request = RequestParts([("x-site", "north")], "", {})
        self.port = RecordingPort(far_end, others, max_size, store)
        self.run = Run(compiled, Token(body, request, CONFIG, {"id": "d1"}, "seed", 1_800_000_000.0), self.port)
        self.calls = self.port.calls
        self.passed = self.error = self.handler_error = None

    async def deliver(self):
        try:
            self.passed = await self.run.main()
        except FlowError as error:
            self.error = error
        if self.error and self.run.plan.has_fault:
            try:
                await self.run.fault(self.error)
            except FlowError as error:
                self.handler_error = error
        return self

    @property
    def message(self):
        assert self.error is None or self.run.answered, self.error
        return json.decode(self.run.token.body.raw)

    @property
    def sent(self):
        return [json.decode(call.body) for call in self.calls]

    @property
    def places(self):
        return [call.place for call in self.calls]


def deliver(*arguments, **options):
    return asyncio.run(Delivery(*arguments, **options).deliver())
