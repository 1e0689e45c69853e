"""Finds the flow that a call is for, and asks the gate, before any of the call's messages is read."""

import asyncio
from base64 import b64encode
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from grpc.aio import EOF

from connectors.calls import HeaderPairs
from flows.delivery.answers import Answer, refused
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow, Snapshot
from flows.doors.admission import let_in
from flows.doors.grpc.deliveries import Deliveries
from flows.message.proto.contract import Method
from tenants.gate import STOPPING, UNAUTHORIZED, KeyView, Refusal, credential

NO_SUCH_METHOD = Refusal(501, "not_found", "No flow of this key's tenant answers this method.")
Result = TypeVar("Result")


class Ended(Exception):
    """The call ends with this answer's code."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Door:
    """`streamed` counts the messages of streams that callers have taken."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.deliveries = Deliveries(node.loop)
        self.streamed = 0
        self._idle: set[asyncio.Task] = set()
        self._snapshot: Snapshot | None = None
        self._routes: dict[str, dict[str, ReadyFlow]] = {}

    def routes(self, tenant: str) -> dict[str, ReadyFlow]:
        """The tenant's live flows, by the paths of their methods."""
        if self.node.snapshot is not self._snapshot:
            self._snapshot, self._routes = self.node.snapshot, {}
            for flow in self._snapshot.flows.values():
                if flow.program.grpc is not None:
                    self._routes.setdefault(flow.tenant.slug, {})[flow.program.grpc.path] = flow
        return self._routes.get(tenant, {})

    def methods(self, holder: KeyView) -> list[Method]:
        """Those that a key may call, the latest published last."""
        flows = sorted(self.routes(holder.tenant).values(), key=lambda flow: flow.version_id)
        return [flow.program.grpc for flow in flows if flow.program.grpc and holder.covers(holder.tenant, flow.name)]

    def holder(self, key: str | None) -> KeyView:
        """Raises Ended, as do the two that follow."""
        node = self.node
        holder = node.gate.identify(node.snapshot.directory, key)
        if (refusal := STOPPING if node.stopping.is_set() else node.unavailable()) or holder is None:
            raise self.turn_away("", "", refusal or UNAUTHORIZED)
        return holder

    def route(self, key: str | None, path: str) -> ReadyFlow | None:
        return self.routes(self.holder(key).tenant).get(path)

    def admit(self, key: str | None, tenant: str, name: str) -> ReadyFlow:
        flow = let_in(self.node, key, tenant, name, None)
        if isinstance(flow, Refusal):
            raise self.turn_away(tenant, name, flow)
        return flow

    def turn_away(self, tenant: str, name: str, refusal: Refusal) -> Ended:
        self.node.count_refusal(tenant, name, "grpc", refusal)
        return Ended(refused(refusal))

    async def read(self, context: Any, message_class: Any) -> Any:
        """The next request to one of the door's own services, or None."""
        wire = await self.unless_stopping(context.read())
        try:
            return None if wire is EOF else message_class.FromString(wire)
        except DecodeError as error:
            raise self.turn_away("", "", Refusal(400, "unreadable", "The message cannot be read.")) from error

    async def unless_stopping(self, wait: Awaitable[Result]) -> Result:
        """For a wait on the caller, who may keep a stream open for ever."""
        task = asyncio.current_task()
        assert task
        self._idle.add(task)
        if self.node.stopping.is_set():
            self.end_idle_calls()
        try:
            return await wait
        except asyncio.CancelledError:
            if task in self._idle or task.uncancel():
                raise
            raise Ended(refused(STOPPING)) from None
        finally:
            self._idle.discard(task)

    def end_idle_calls(self) -> None:
        while self._idle:
            self._idle.pop().cancel()


def read_metadata(metadata: Iterable[tuple[str, Any]]) -> tuple[str | None, HeaderPairs]:
    """The key, and the rest as the headers that a flow may see."""
    key, headers = None, []
    for name, value in metadata:
        if name == "authorization":
            key = credential(value)
        elif name not in ("cookie", "proxy-authorization"):
            headers.append((name, value if type(value) is str else b64encode(value).decode()))
    return key, headers
