"""The web role: the message doors, in front of Django on the same port."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, cast

import uvicorn
from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.exceptions import BadRequest
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from farend import metrics
from farend.door_cycle import Door
from farend.protocol import IDLE_LOOK_SECONDS, STOP_LOOK_SECONDS, Protocol
from flows.delivery.answers import Answer, refused
from flows.delivery.runtime.node import Node, repeat
from flows.doors import files, http, outcomes
from flows.doors.request import Request
from flows.doors.soap import PREFIX as SOAP_PREFIX
from tenants.gate import Refusal

COMMITS_WAIT = Refusal(503, "stalled", "The server's commits are held up, by its writer or its database.", 2)


class Application:
    """Doors by the first segment of their paths, and Django, over ASGI, for all else."""

    def __init__(self, node: Node) -> None:
        self.node = node
        # Django has threads of its own, so a slow page never holds up a message.
        pages: Any = WSGIMiddleware(_django, workers=8)
        self.django: Any = ProxyHeadersMiddleware(pages, settings.FAREND_PROXIES)
        handlers = {
            http.PREFIX: http.handle,
            SOAP_PREFIX: _soap,
            outcomes.PREFIX: outcomes.handle,
            files.PREFIX: files.handle,
            "/metrics": metrics.handle,
            "/healthz": _alive,
            "/readyz": _ready,
        }
        self._doors: dict[str, Door] = {path: partial(handle, node) for path, handle in handlers.items()}

    def door_for(self, path: str) -> Door | None:
        return self._doors.get(path[: path.find("/", 1) + 1] or path)

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        async def receive_whole() -> Any:
            # a2wsgi takes a lost connection for the end of the body, and Django would then save half a form.
            if (event := await receive())["type"] == "http.disconnect":
                raise BadRequest("The body stopped before its end.")
            return event

        # The admin delivers test messages through the node.
        await self.django({**scope, "farend.node": self.node}, receive_whole, send)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which may have other roles."""
        yield


async def serve(node: Node, listener: socket.socket) -> None:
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
    while not (await asyncio.wait([serving], timeout=STOP_LOOK_SECONDS))[0]:
        for connection in list(server.server_state.connections):
            cast(Protocol, connection).close_if_stalled()
    await serving


def _soap(node: Node, request: Request) -> Awaitable[Answer]:
    return _soap_door()(node, request)


@cache
def _soap_door() -> Callable[[Node, Request], Awaitable[Answer]]:
    from flows.doors.soap.door import handle  # loaded by the first SOAP request

    return handle


async def _alive(node: Node, request: Request) -> Answer:
    return _json('{"alive":true}')


async def _ready(node: Node, request: Request) -> Answer:
    refusal = node.unavailable() or (COMMITS_WAIT if node.store.stalled else None)
    return refused(refusal) if refusal else _json(f'{{"revision":{node.snapshot.revision}}}')


def _json(text: str) -> Answer:
    return Answer("", 200, [], "application/json", text.encode())


def _django(environ: Any, start_response: Any) -> Iterable[bytes]:
    # Loaded by the first page, so that a node which only delivers never pays for the admin.
    from farend.wsgi import application

    return application(environ, start_response)
