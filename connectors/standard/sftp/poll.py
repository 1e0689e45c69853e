"""The file door's watcher, at work in a directory of the server."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from posixpath import join
from time import monotonic
from typing import Any, BinaryIO, TypeVar

from connectors.bindings.base import Event, Input
from connectors.context import Context
from connectors.files.folder import Entry, Folder
from connectors.files.offers import Item, Receipt, Watch
from connectors.files.watcher import Watcher
from connectors.standard.links import preparing
from connectors.standard.sftp.actions import translated
from connectors.standard.sftp.server import Server, connect
from connectors.wire import AnswerLost
from flows.language.program import Files
from flows.language.readers.plain import seconds_in
from flows.message import json
from flows.message.body import Body

Result = TypeVar("Result")
# One node holds a trigger at a time, so a claim that shows no life is soon taken up.
TAKEOVER_SECONDS = 2.5
STEP_SECONDS = 600.0


async def poll(input: Input, accept: Callable[[Event], Awaitable[None]], context: Context) -> None:
    listener, loop = context.listener, asyncio.get_running_loop()
    assert listener
    patterns = (input["pattern"],) if isinstance(input["pattern"], str) else tuple(input["pattern"])
    files = Files(input["dir"], patterns, seconds_in(input["settle"]), input.get("marker"), input["each"] == "row")
    watch = Watch(context.tenant.slug, listener.flow, files, listener.options, context.ceiling)
    # Its own threads, since a slow server must not use up those that all flows share.
    threads = ThreadPoolExecutor(2, "sftp")

    def in_thread(work: Callable[..., Result], *arguments: Any, **named: Any) -> Awaitable[Result]:
        return loop.run_in_executor(threads, partial(work, *arguments, **named))

    async def offer(_: Watch, items: list[Item]) -> Receipt:
        await asyncio.gather(*(accept(_event_of(item)) for item in items))
        return Receipt()

    try:
        while True:
            began = monotonic()
            await context.connection.credentials.take_turn(context.deadline)
            async with AsyncExitStack() as stack:
                async with preparing(context):
                    server = await stack.enter_async_context(connect(context))
                root = partial(_RemoteFolder, server, loop, context.ceiling)
                with translated(AnswerLost):
                    await Watcher(watch, root, offer, TAKEOVER_SECONDS, in_thread).drain()
            await asyncio.sleep(began + listener.every - monotonic())
    finally:
        threads.shutdown(wait=False)


def _event_of(item: Item) -> Event:
    if item.row is None:
        return Event(Body.of_bytes(item.body, item.content_type), identity=f"file {item.id}", facts={"file": item.file})
    facts: dict[str, str | int] = {"file": item.file, "row": item.row}
    return Event(json.decode(item.body), identity=f"file {item.id} {item.row}", facts=facts)


@dataclass(frozen=True)
class _RemoteFolder:
    """A `Folder`, for threads other than the event loop's."""

    server: Server
    loop: asyncio.AbstractEventLoop
    ceiling: int
    path: str = ""

    def folder(self, path: str, create: bool = False) -> Folder:
        self._run(self.server.require_folder(join(self.path, path), create))
        return replace(self, path=join(self.path, path))

    def entries(self, wanted: Callable[[str], object]) -> list[Entry]:
        return self._run(self.server.entries(self.path, wanted))

    def entry(self, name: str) -> Entry | None:
        return self._run(self.server.entry(join(self.path, name)))

    def open(self, name: str) -> BinaryIO:
        return io.BytesIO(self._run(self.server.read(join(self.path, name), self.ceiling)))

    def move(self, name: str, to: Folder, new_name: str) -> None:
        assert isinstance(to, _RemoteFolder)
        self._place(join(self.path, name), join(to.path, new_name), overwrite=False)

    def write(self, name: str, content: bytes, overwrite: bool = False) -> None:
        path = join(self.path, name)
        if draft := self._run(self.server.upload(path, content, overwrite)):
            # Not every server can replace a file, and to lose a note of progress only costs time.
            if overwrite:
                self._run(self.server.discard(path))
            self._place(draft, path, overwrite)

    def remove(self, name: str) -> None:
        self._run(self.server.remove(join(self.path, name)))

    def remove_folder(self, name: str) -> None:
        self._run(self.server.remove_folder(join(self.path, name)))

    def set_modified(self, seconds: float) -> None:
        self._run(self.server.set_modified(self.path, seconds))

    def sync(self) -> None:
        """SFTP has no way to ask this of a directory."""

    def close(self) -> None:
        """It holds nothing open."""

    def _place(self, path: str, to: str, overwrite: bool) -> None:
        self._run(self.server.rename(path, to, self._run(self.server.replaces(to, overwrite))))

    def _run(self, step: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(step, self.loop).result(STEP_SECONDS)
