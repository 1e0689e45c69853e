"""The four kinds of call, each turned into deliveries."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc.aio import EOF, AbortError, BaseError

from connectors.calls import HeaderPairs
from flows.delivery.answers import Answer, problem
from flows.delivery.incoming import Incoming
from flows.delivery.intake import deliver
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.runtime.versions import live_methods
from flows.delivery.store.transaction import StoreError
from flows.doors.grpc.codes import end_with, trailers_of
from flows.doors.grpc.conversion import replies_of, request_body
from flows.doors.grpc.deliveries import unexpected
from flows.doors.grpc.door import NO_SUCH_METHOD, Door, Ended, read_metadata
from flows.engine.errors import FlowError
from flows.message.body import JSON
from flows.message.errors import MessageError
from flows.message.proto.contract import Method
from flows.message.proto.reading import TooManyFields
from tenants.gate import FORBIDDEN, STALE, Refusal, too_large

Context = Any
METHOD_CHANGED = Refusal(503, "changed", "The method was changed while this stream was open; call again.", 1)
# Larger messages are converted in a thread, so that other callers get their turns.
_LIGHT_BYTES = 16 << 10
_FRAME_BYTES = 5


async def answering(context: Context, work: Awaitable[Any]) -> Any:
    """Runs a call's handler, and gives the call its status if that ends early."""
    try:
        try:
            return await work
        except Ended as end:
            await end_with(context, end.answer)
    except AbortError:
        raise
    except (BaseError, asyncio.InvalidStateError):
        raise asyncio.CancelledError from None  # The caller has gone.
    except Exception as error:
        await end_with(context, unexpected(error))


def streaming(handle: Callable[[Context], Awaitable[None]]) -> Any:
    """On the wire every call is a two-way stream. A handler of this kind reads a message only when it asks for one."""

    async def handler(_: object, context: Context) -> None:
        await answering(context, handle(context))

    return grpc.stream_stream_rpc_method_handler(handler)


def handler_for(door: Door, path: str, metadata: Any) -> Any:
    key, headers = read_metadata(metadata)
    try:
        flow = door.route(key, path)
        if flow is None:
            return streaming(lambda _: _explain_absence(door, key, path))
        call = Call(door, key, headers, flow)
        method = call.method
        if method.client_streaming and method.server_streaming:
            return streaming(call.two_way)
        call.flow = door.admit(key, flow.tenant.slug, flow.name)
    except Ended as end:
        refusal = end
        return streaming(lambda _: _raise(refusal))
    if method.client_streaming or method.server_streaming:
        return streaming(call.one_way)
    return grpc.unary_unary_rpc_method_handler(call.unary)


async def _raise(end: Ended) -> None:
    raise Ended(end.answer)


async def _explain_absence(door: Door, key: str | None, path: str) -> None:
    """A flow that no longer compiles has no route, but its callers should learn why."""
    node, tenant = door.node, door.holder(key).tenant
    if any(full_name.startswith(f"{tenant}/") for full_name in node.snapshot.broken):
        try:
            name = (await node.store.read(live_methods, tenant)).get(path)
        except StoreError:
            raise door.turn_away(tenant, "", STALE) from None
        if name and f"{tenant}/{name}" in node.snapshot.broken:
            door.admit(key, tenant, name)
    raise door.turn_away(tenant, "", NO_SUCH_METHOD)


class Call:
    """`held` is its share of the memory budget, and `replies` are the messages that answer its latest delivery."""

    __slots__ = ("door", "flow", "headers", "held", "key", "replies")

    def __init__(self, door: Door, key: str | None, headers: HeaderPairs, flow: ReadyFlow) -> None:
        self.door = door
        self.key = key
        self.headers = headers
        self.flow = flow
        self.held = 0
        self.replies: tuple[Answer, list[bytes]] | None = None

    @property
    def method(self) -> Method:
        assert self.flow.program.grpc
        return self.flow.program.grpc

    async def unary(self, wire: bytes, context: Context) -> bytes:
        return await answering(context, self._unary(wire, context))

    async def _unary(self, wire: bytes, context: Context) -> bytes:
        self._hold(len(wire))
        return (await self._exchange([wire], context))[0]

    async def one_way(self, context: Context) -> None:
        wires = []
        framing = _FRAME_BYTES if self.method.client_streaming else 0
        try:
            while (wire := await self.door.unless_stopping(context.read())) is not EOF:
                self._hold(len(wire) + framing)
                wires.append(wire)
                if not self.method.client_streaming:
                    break
            # A stream that was cancelled or cut off also reads as ended. Sending is what tells the two apart.
            await context.send_initial_metadata(())
            self.door.holder(self.key)
            if not wires and not self.method.client_streaming:
                raise self._refuse(Refusal(400, "incomplete", "The call had no message."))
        except BaseException:
            self._release()
            raise
        await self._stream(wires, context)

    async def two_way(self, context: Context) -> None:
        door, path = self.door, self.method.path
        if not door.holder(self.key).covers(self.flow.tenant.slug, self.flow.name):
            raise self._refuse(FORBIDDEN)
        while (wire := await door.unless_stopping(context.read())) is not EOF:
            flow = door.route(self.key, path)
            if flow is None:
                raise self._refuse(NO_SUCH_METHOD)
            self.flow = door.admit(self.key, flow.tenant.slug, flow.name)
            if not (self.method.client_streaming and self.method.server_streaming):
                raise self._refuse(METHOD_CHANGED)
            self._hold(len(wire))
            await self._stream([wire], context)

    async def _stream(self, wires: list[bytes], context: Context) -> None:
        for reply in await self._exchange(wires, context):
            await context.write(reply)
            self.door.streamed += 1

    async def _exchange(self, wires: list[bytes], context: Context) -> list[bytes]:
        answer = await self.door.deliveries.start(self._deliver(wires))
        if answer.status >= 300:
            raise Ended(answer)
        if self.replies is None or self.replies[0] is not answer:
            # A stored answer, a receipt, or what the fault sequence made.
            try:
                await self._write(answer)
            except MessageError as error:
                detail = f"the answer cannot be written as {self.method.response.descriptor.full_name}"
                failed = problem(answer.outcome, 500, "message", detail)
                failed.delivery = answer.delivery
                raise Ended(failed) from error
        assert self.replies
        context.set_trailing_metadata(trailers_of(answer))
        return self.replies[1]

    async def _deliver(self, wires: list[bytes]) -> Answer:
        flow, method, rejection = self.flow, self.method, None
        try:
            try:
                if self.held > _LIGHT_BYTES:
                    body = await asyncio.to_thread(request_body, method, wires, flow.policy.max_size)
                else:
                    body = request_body(method, wires, flow.policy.max_size)
            except TooManyFields as error:
                return self._refuse(Refusal(413, "too_large", f"The message passes max_size: {error}.")).answer
            except MessageError as error:
                body = b""
                rejection = FlowError(
                    "unreadable", f"the message cannot be read: {error}", status=400, outcome="rejected"
                )
            wires.clear()
            if len(body) > self.held and (refusal := self._reserve(len(body) - self.held)):
                return self._refuse(refusal).answer
            incoming = Incoming("grpc", JSON, body, self.headers, "POST", method.path, internal=True)
            return await deliver(self.door.node, flow, incoming, (self.key or "",), rejection, self._write)
        finally:
            self._release()

    async def _write(self, answer: Answer) -> None:
        if answer.status < 300:
            if len(answer.body) > _LIGHT_BYTES:
                self.replies = answer, await asyncio.to_thread(replies_of, self.method, answer)
            else:
                self.replies = answer, replies_of(self.method, answer)

    def _hold(self, size: int) -> None:
        ceiling = self.flow.policy.max_size
        if refusal := too_large(ceiling) if self.held + size > ceiling else self._reserve(size):
            raise self._refuse(refusal)

    def _reserve(self, size: int) -> Refusal | None:
        refusal = self.door.node.gate.reserve(size, self.held)
        if refusal is None:
            self.held += size
        return refusal

    def _release(self) -> None:
        self.door.node.gate.release(self.held)
        self.held = 0

    def _refuse(self, refusal: Refusal) -> Ended:
        return self.door.turn_away(self.flow.tenant.slug, self.flow.name, refusal)
