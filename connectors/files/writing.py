"""The transport of a `file` step. A reader sees nothing until the draft gets its name, so only that can be in doubt."""

import asyncio
import errno
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic
from typing import TypeVar

from connectors.calls import FILE_SCHEME, OVERWRITE
from connectors.files.local import LocalFolder, open_folder
from connectors.sending import Sending
from connectors.wire import AnswerLost, HeaderPairs, NeverSent, NotAllowed, Reply, WireError
from tenants.gate import TenantView

_LASTING = (errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)
Result = TypeVar("Result")


async def send(
    tenant: TenantView, url: str, headers: HeaderPairs, body: bytes, deadline: float, sending: Sending | None
) -> Reply:
    target = _Target(tenant, url, deadline)

    def place(folder: LocalFolder) -> None:
        folder.place(draft, target.name, body, OVERWRITE in headers)
        try:
            folder.sync()
        except OSError as error:
            raise AnswerLost(f"the file is written, but may not be on disk: {error.strerror}") from error

    draft = await target.run(lambda folder: folder.draft(body), NeverSent)
    if sending is not None:
        try:
            await sending.begin()
        except NeverSent:
            with suppress(OSError):
                await asyncio.to_thread(target.within, lambda folder: folder.discard(draft))
            raise
    await target.run(place, AnswerLost)
    return Reply(201, [], b"")


async def find(tenant: TenantView, url: str, body: bytes, deadline: float) -> Reply:
    target = _Target(tenant, url, deadline)

    def look(folder: LocalFolder) -> bool:
        folder.sync()
        with suppress(FileNotFoundError):  # The reader may take it at this very moment.
            return folder.holds(target.name, body)
        return False

    return Reply(200 if await target.run(look, NeverSent) else 404, [], b"")


class _Target:
    def __init__(self, tenant: TenantView, url: str, deadline: float) -> None:
        if tenant.folder is None:
            raise NotAllowed("the tenant has no folder here")
        self._top, self._deadline = tenant.folder, deadline
        self._inside, _, self.name = url.removeprefix(FILE_SCHEME).rpartition("/")

    def within(self, work: Callable[[LocalFolder], Result]) -> Result:
        with closing(open_folder(self._top)) as root, closing(root.folder(self._inside or ".", create=True)) as folder:
            return work(folder)

    async def run(self, work: Callable[[LocalFolder], Result], late: type[WireError]) -> Result:
        try:
            async with asyncio.timeout(self._deadline - monotonic()):
                return await asyncio.to_thread(self.within, work)
        except TimeoutError:
            raise late("the file was not written in time", timed_out=True) from None
        except FileExistsError:
            raise NotAllowed("a different file has this name; `overwrite: true` replaces it") from None
        except OSError as error:
            # A full disk, or a missing permission, may have been mended by the next attempt.
            kind = NotAllowed if error.errno in _LASTING else NeverSent
            raise kind(f"the file cannot be written: {error.strerror}") from error
