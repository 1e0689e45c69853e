"""A step's `action`: it checks the arguments, has the binding make the call, and checks what was promised."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from connectors.bindings.base import Binding, Input
from connectors.calls import STAND_IN, Call, Contract, Invocation, Reply
from connectors.connection import ConnectionView
from connectors.wire import WireError
from flows.engine.endpoint import send, send_cached
from flows.engine.errors import FlowError
from flows.engine.frame import Frame, Part
from flows.engine.lookups import checking
from flows.engine.lost import LostBody, body_of
from flows.engine.messages import ReplyOptions
from flows.engine.pages import paged
from flows.language.catalog.data import DataSpec
from flows.language.expressions.errors import ExpressionError
from flows.language.steps import Action, OnUnknown
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas import SchemaError
from flows.message.schemas.schema import HEAVY_BYTES
from flows.message.text import text_of
from flows.message.values import Value

_OPTIONS = ReplyOptions()


def perform(contract: Contract, action: Action, lookup: OnUnknown | None) -> Part:
    return _Performer(contract, action, lookup).perform


class _Performer:
    def __init__(self, contract: Contract, action: Action, lookup: OnUnknown | None) -> None:
        spec, manifest = action.spec, action.entry.manifest
        self.action = action
        self.spec = spec
        self.connector = manifest.name
        self.label = f"`{manifest.name}.{spec.name}`"
        self.contract = contract
        self.send = checking(lookup, send) if lookup else send_cached if action.cache else send
        self.bound: tuple[ConnectionView, ConnectionView, Binding] | None = None
        # Compiled now, off the event loop.
        spec.input.checker, spec.output.checker  # noqa: B018

    async def perform(self, frame: Frame, message: Body) -> Body:
        action, spec, token, port = self.action, self.spec, frame.token, frame.run.port
        input = spec.input.completed(action.arguments(token) if action.arguments else {})
        key = action.idempotency_key(token) if action.idempotency_key else None
        if key is not None:
            if not key.strip():
                raise FlowError("arguments", "the `idempotency_key` is empty")
            if spec.idempotency_input:
                input[spec.idempotency_input] = key
        if spec.input.sensitive or spec.input.is_sensitive:
            port.hide(_sensitive(input, spec.input, spec.input.is_sensitive))
        if failures := spec.input.failures(input):
            failures = [failure.removeprefix("$.") for failure in failures]
            problem = f"the arguments do not fit {self.label}: {'; '.join(failures)}"
            raise FlowError("arguments", problem, failures=tuple(failures))

        given = port.connection(self.connector, action.connection)
        bound = self.bound
        if bound is None or bound[0] is not given:
            bound = self.bound = self._bind(given)
        call = self._call(token.place, input, key, bound[1], bound[2])
        binding = bound[2]
        if pages := binding.pages(spec.name):
            body = await paged(pages, lambda *_: call, self.send, _body_of)(frame, message)
        else:
            reply = await self.send(frame, call)
            if reply is STAND_IN:
                return Body.of_value(None)
            body = _body_of(reply)
            if type(body) is LostBody:
                return body
        if len(body.raw) > HEAVY_BYTES:
            result = await asyncio.to_thread(self._result, binding, body)
        else:
            result = self._result(binding, body)
        if spec.output.sensitive or spec.output.is_sensitive:
            port.hide(_sensitive(result.value, spec.output, spec.output.is_sensitive))
        return result

    def _bind(self, given: ConnectionView) -> tuple[ConnectionView, ConnectionView, Binding]:
        entry = self.action.entry
        binding = entry.binding(given.binding)
        if binding is None:
            problem = f"{entry} has no {given.binding or 'installed'} binding"
        else:
            problem = binding.unsupported(self.spec.name)
        if problem:
            # Code or an extra has gone since publication. Queued messages wait for it to come back.
            raise FlowError("connector", problem, status=503, retryable=True)
        return given, replace(given, fields=entry.manifest.field_defaults | dict(given.fields)), binding

    def _call(self, place: str, input: Input, key: str | None, connection: ConnectionView, binding: Binding) -> Call:
        try:
            request = binding.request(self.spec.name, input, connection)
        except (ExpressionError, MessageError, WireError) as error:
            raise FlowError("arguments", f"no request can be made for {self.label}: {error}") from error
        refresh, invocation = self.action.cache == "force", Invocation(self.spec, binding, input)
        return Call(
            place,
            self.contract,
            request.method,
            request.url,
            request.headers,
            request.body,
            key,
            refresh,
            connection,
            invocation,
        )

    def _result(self, binding: Binding, body: Body) -> Body:
        spec = self.spec
        try:
            result = binding.result(spec.name, body)
            if spec.validated_output and not spec.output.checker.accepts(result.value):
                spec.output.checker.check(result)
            elif spec.output.sensitive or spec.output.is_sensitive:
                result.value  # noqa: B018
        except (ExpressionError, MessageError) as error:
            failures = tuple(error.failures) if isinstance(error, SchemaError) else ()
            problem = f"the connector `{self.connector}` is at fault: the result of {self.label} is not as promised"
            stands = "; its write has taken effect, and is not repeated" if spec.writes else ""
            message = f"{problem} ({'; '.join(failures) or error}){stands}"
            raise FlowError(
                "connector", message, status=502, in_doubt=spec.writes, failures=failures, far_body=body
            ) from error
        return result


def _body_of(reply: Reply) -> Body:
    return body_of(reply, _OPTIONS)


def _sensitive(value: Value, data: DataSpec, marked: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _sensitive(item, data, marked or name in data.sensitive)
    elif isinstance(value, list):
        for item in value:
            yield from _sensitive(item, data, marked)
    elif marked and value is not None and not isinstance(value, bool):
        yield value.decode(errors="replace") if isinstance(value, bytes) else text_of(value, "")
