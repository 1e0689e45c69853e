"""The server as a `Folder`, for a poll."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from posixpath import join
from typing import Any, BinaryIO, TypeVar

from connectors.bindings.base import Context
from connectors.clients import preparing
from connectors.folders import Entry, Folder
from connectors.standard.sftp.actions import translated
from connectors.standard.sftp.server import Server, connect
from connectors.wire import AnswerLost

Result = TypeVar("Result")
STEP_SECONDS = 600.0


@asynccontextmanager
async def open_root(context: Context) -> AsyncIterator[Folder]:
    async with AsyncExitStack() as stack:
        async with preparing(context):
            server = await stack.enter_async_context(connect(context))
        with translated(AnswerLost):
            yield _RemoteFolder(server, asyncio.get_running_loop(), context.ceiling)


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
