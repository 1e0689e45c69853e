"""The transport of a `file` step."""

import asyncio
import errno
from contextlib import closing
from pathlib import Path
from time import monotonic

from connectors.calls import FILE_SCHEME, OVERWRITE
from connectors.files.local import open_folder
from connectors.sending import Sending
from connectors.wire import AnswerLost, HeaderPairs, NeverSent, NotAllowed, Reply
from tenants.gate import TenantView

_LASTING = (errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)


async def send(
    tenant: TenantView, url: str, headers: HeaderPairs, body: bytes, deadline: float, sending: Sending | None
) -> Reply:
    if tenant.folder is None:
        raise NotAllowed("the tenant has no folder here")
    if sending is not None:
        await sending.begin()
    writing = asyncio.to_thread(_write, tenant.folder, url.removeprefix(FILE_SCHEME), body, OVERWRITE in headers)
    try:
        async with asyncio.timeout(deadline - monotonic()):
            await writing
    except TimeoutError:
        raise AnswerLost("the file was not written in time", timed_out=True) from None
    except FileExistsError:
        raise NotAllowed("a different file has this name; `overwrite: true` replaces it") from None
    except OSError as error:
        # A full disk, or a missing permission, may have been mended by the next attempt.
        kind = NotAllowed if error.errno in _LASTING else NeverSent
        raise kind(f"the file cannot be written: {error.strerror}") from error
    return Reply(201, [], b"")


def _write(top: Path, path: str, content: bytes, overwrite: bool) -> None:
    inside, _, name = path.rpartition("/")
    with closing(open_folder(top)) as root, closing(root.folder(inside or ".", create=True)) as folder:
        folder.write(name, content, overwrite)
