"""The web role: the message doors, in front of Django on the same port."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

import uvicorn
from a2wsgi import WSGIMiddleware
from django.conf import settings
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from farend import metrics
from farend.protocol import IDLE_LOOK_SECONDS, Protocol, respond
from flows.delivery.answers import Answer, refused
from flows.delivery.node import Node, repeat
from flows.doors import files, http, outcomes
from flows.doors.asgi import Receive, Scope, Send
from flows.doors.soap import PREFIX as SOAP_PREFIX


class Application:
    def __init__(self, node: Node) -> None:
        self.node = node
        # Django has threads of its own, so a slow page never holds up a message.
        pages: Any = WSGIMiddleware(_django, workers=8)
        self.django: Any = ProxyHeadersMiddleware(pages, settings.FAREND_PROXIES)

    @cached_property
    def soap(self) -> Callable[[Node, Scope, Receive], Awaitable[Answer]]:
        from flows.doors.soap.door import handle  # loaded by the first SOAP request

        return handle

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if path.startswith(http.PREFIX):
            await respond(send, await http.handle(self.node, scope, receive))
        elif path.startswith(SOAP_PREFIX):
            await respond(send, await self.soap(self.node, scope, receive))
        elif path.startswith(outcomes.PREFIX):
            await respond(send, await outcomes.handle(self.node, scope))
        elif path.startswith(files.PREFIX):
            await respond(send, await files.handle(self.node, scope, receive))
        elif path == "/metrics":
            await respond(send, await metrics.handle(self.node, scope))
        elif path == "/healthz":
            await respond(send, _json('{"alive":true}'))
        elif path == "/readyz":
            refusal = self.node.unavailable()
            await respond(send, refused(refusal) if refusal else _json(f'{{"revision":{self.node.snapshot.revision}}}'))
        else:
            # The admin delivers test messages through the node.
            await self.django({**scope, "farend.node": self.node}, receive, send)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which may have other roles."""
        yield


async def serve(node: Node, listener: socket.socket) -> None:
    """uvicorn runs each request in a task that a disconnect does not cancel, and waits for those when it stops."""
    node.roles.add("web")
    config = uvicorn.Config(
        Application(node),
        http=Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=4096,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))

    async def close_idle() -> None:
        for connection in list(server.server_state.connections):
            cast(Protocol, connection).close_if_idle()

    tending = asyncio.create_task(repeat(close_idle, IDLE_LOOK_SECONDS, node.stopping))
    await asyncio.wait([serving, tending], return_when=asyncio.FIRST_COMPLETED)
    server.should_exit = True
    await serving


def _json(text: str) -> Answer:
    return Answer("", 200, [], "application/json", text.encode())


def _django(environ: Any, start_response: Any) -> Iterable[bytes]:
    # Loaded by the first page, so that a node which only delivers never pays for the admin.
    from farend.wsgi import application

    return application(environ, start_response)
