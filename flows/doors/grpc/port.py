"""The gRPC role. It holds the port from the start, but loads the library only once a flow or a caller needs it."""

import asyncio
import os
import socket
from contextlib import closing, suppress
from importlib import import_module

from django.conf import settings

from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import Snapshot

# The certificate chain, its key, and the authority that clients' certificates must come from.
Tls = tuple[bytes, bytes, bytes | None]
_LOOK_SECONDS = 0.05
_RELEASE_SECONDS = 5


async def serve(node: Node, listener: socket.socket, tls: Tls | None, shared: bool) -> None:
    """`listener` stands in until the library takes the port. If that is `shared`, other processes have it too."""
    node.roles.add("grpc")
    port = _Port(node, listener)
    with listener:
        await port.wait_until_needed()
        if node.stopping.is_set():
            return
        # Our subprocesses only fork to run another program, for which the library need not stop its threads.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
        server = (await asyncio.to_thread(import_module, "flows.doors.grpc.server")).Server(node, tls, shared)
        early = port.accept_waiting()
    ceiling = max(port.ceiling(), settings.FAREND_MAX_SIZE)
    await server.listen(port.address, ceiling)
    relays = [asyncio.create_task(port.relay(connection)) for connection in early]
    try:
        while not node.stopping.is_set():
            if port.ceiling() > ceiling:
                ceiling = port.ceiling()
                server.retire()
                if not shared:
                    await port.wait_until_free()
                await server.listen(port.address, ceiling)
            await asyncio.sleep(_LOOK_SECONDS)
    finally:
        await server.stop()
        if relays:
            await asyncio.wait(relays, timeout=1)


class _Port:
    def __init__(self, node: Node, listener: socket.socket) -> None:
        self.node = node
        self.listener = listener
        self.family = listener.family
        self.host, self.number = listener.getsockname()[:2]
        self.address = f"[{self.host}]:{self.number}" if ":" in self.host else f"{self.host}:{self.number}"
        self._snapshot: Snapshot | None = None
        self._ceiling = 0

    def ceiling(self) -> int:
        """The highest among the live flows that have this door, or 0."""
        if self.node.snapshot is not self._snapshot:
            self._snapshot = self.node.snapshot
            flows = self._snapshot.flows.values()
            self._ceiling = max((flow.policy.max_size for flow in flows if flow.program.grpc), default=0)
        return self._ceiling

    async def wait_until_needed(self) -> None:
        loop, called = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.listener.fileno(), called.set)
        try:
            while not (called.is_set() or self.ceiling() or self.node.stopping.is_set()):
                await asyncio.sleep(_LOOK_SECONDS)
        finally:
            loop.remove_reader(self.listener.fileno())

    def accept_waiting(self) -> list[socket.socket]:
        self.listener.setblocking(False)
        connections = []
        with suppress(OSError):
            while True:
                connections.append(self.listener.accept()[0])
        return connections

    async def relay(self, connection: socket.socket) -> None:
        """The library cannot adopt a connection, so one that came before it started is piped to it."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        with suppress(OSError):
            caller_reads, caller = await asyncio.open_connection(sock=connection)
            with closing(caller):
                server_reads, server = await asyncio.open_connection(host, self.number)
                await asyncio.gather(_pipe(caller_reads, server), _pipe(server_reads, caller))

    async def wait_until_free(self) -> None:
        async with asyncio.timeout(_RELEASE_SECONDS):
            while True:
                with suppress(OSError), socket.socket(self.family) as probe:
                    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    return probe.bind((self.host, self.number))
                await asyncio.sleep(0.001)


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError), closing(writer):
        while (data := await reader.read(1 << 16)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
