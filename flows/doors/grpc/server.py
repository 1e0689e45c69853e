"""The library's server, with one handler that routes each call as it comes."""

import asyncio
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

import grpc
from django.conf import settings

from flows.delivery.runtime.node import Node
from flows.doors.grpc import health, reflection
from flows.doors.grpc.calls import handler_for, streaming
from flows.doors.grpc.door import Door

# Once every delivery has ended, clients have so long to take more of their answers, or to hang up.
_LINGER_SECONDS = 1.5
_FOR_EVER = 10 * 365 * 86400


class Server(grpc.GenericRpcHandler):
    """The library fixes the largest message when a server starts, so a higher ceiling takes a new one."""

    def __init__(self, node: Node, tls: tuple[bytes, bytes, bytes | None] | None, shared: bool) -> None:
        self.door = door = Door(node)
        self._shared = shared
        self._credentials = tls and grpc.ssl_server_credentials([(tls[1], tls[0])], tls[2], tls[2] is not None)
        self._own = {path: streaming(partial(reflection.converse, door)) for path in reflection.PATHS}
        self._own[f"/{health.SERVICE}/Check"] = streaming(partial(health.check, door))
        self._own[f"/{health.SERVICE}/Watch"] = streaming(partial(health.watch, door))
        self._current: Any = None
        self._retired: dict[asyncio.Task, Any] = {}

    def service(self, details: Any) -> Any:
        return self._own.get(details.method) or handler_for(self.door, details.method, details.invocation_metadata)

    async def listen(self, address: str, ceiling: int) -> None:
        options = [
            ("grpc.so_reuseport", int(self._shared)),
            # A message that announces more is refused unread, and a compressed one is inflated no further.
            ("grpc.max_receive_message_length", min(ceiling, 2**31 - 1)),
        ]
        server = grpc.aio.server(handlers=[self], options=options)
        if self._credentials:
            server.add_secure_port(address, self._credentials)
        else:
            server.add_insecure_port(address)
        await server.start()
        self._current = server

    def retire(self) -> None:
        """Give up the port. Calls that have begun go on."""
        if self._current is not None:
            self._retired[asyncio.create_task(self._current.stop(_FOR_EVER))] = self._current
            self._current = None

    async def stop(self) -> None:
        door = self.door
        self.retire()
        door.end_idle_calls()
        with suppress(TimeoutError):
            async with asyncio.timeout(settings.FAREND_SHUTDOWN_GRACE):
                until, streamed = monotonic() + _LINGER_SECONDS, door.streamed
                while door.deliveries.running or not all(task.done() for task in self._retired):
                    if door.deliveries.running or door.streamed > streamed:
                        until, streamed = monotonic() + _LINGER_SECONDS, door.streamed
                    elif monotonic() > until:
                        break
                    await asyncio.sleep(0.01)
        await asyncio.gather(*(server.stop(None) for server in self._retired.values()))
