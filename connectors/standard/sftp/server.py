"""A connection to an SFTP server, with nothing of this machine's own SSH set-up in it."""

import base64
import errno
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from posixpath import dirname, join
from secrets import token_hex
from typing import Any, Literal

import asyncssh

from connectors.bindings.base import Context
from connectors.folders import Entry
from connectors.wire import ActionFailed, NeverSent, NotAllowed

MOST_ENTRIES = 100_000
KEEPALIVE_SECONDS = 15
_KINDS: dict[int, Literal["file", "folder"]] = {
    asyncssh.FILEXFER_TYPE_REGULAR: "file",
    asyncssh.FILEXFER_TYPE_DIRECTORY: "folder",
}
# Version 3 of the protocol, which is the one we ask for, has no other codes for a refusal.
_ERRNOS = {
    asyncssh.FX_NO_SUCH_FILE: errno.ENOENT,
    asyncssh.FX_PERMISSION_DENIED: errno.EACCES,
    asyncssh.FX_OP_UNSUPPORTED: errno.ENOTSUP,
    asyncssh.FX_FAILURE: errno.EIO,
}


@contextmanager
def _as_os_errors(path: str) -> Iterator[None]:
    """A ConnectionError means that no answer came."""
    try:
        yield
    except asyncssh.Error as error:
        if isinstance(error, asyncssh.SFTPError) and error.code in _ERRNOS:
            raise OSError(_ERRNOS[error.code], error.reason, path) from error
        raise ConnectionError(error.reason) from error


class Server:
    """Its methods raise OSError."""

    def __init__(self, connection: asyncssh.SSHClientConnection, sftp: asyncssh.SFTPClient) -> None:
        self._connection = connection
        self._sftp = sftp

    @property
    def alive(self) -> bool:
        return not self._connection.is_closed()

    async def entries(self, path: str, wanted: Callable[[str], object]) -> list[Entry]:
        found, count = [], 0
        with _as_os_errors(path):
            async for each in self._sftp.scandir(path):
                name = str(each.filename)
                if (count := count + 1) > MOST_ENTRIES:
                    raise OSError(errno.EFBIG, f"the directory has more than {MOST_ENTRIES:,} entries", path)
                if name not in (".", "..") and "/" not in name and wanted(name):
                    found.append(_entry(name, each.attrs))
        return found

    async def entry(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError), _as_os_errors(path):
            return _entry(path.rpartition("/")[2], await self._sftp.lstat(path))
        return None

    async def require_folder(self, path: str, create: bool) -> None:
        with _as_os_errors(path):
            if create and not await self._sftp.isdir(path):
                await self._sftp.makedirs(path, exist_ok=True)
            if (await self._sftp.stat(path)).type != asyncssh.FILEXFER_TYPE_DIRECTORY:
                raise OSError(errno.ENOTSUP, "it is not a folder", path)

    async def read(self, path: str, most: int) -> bytes:
        with _as_os_errors(path):
            attrs = await self._sftp.stat(path)
            if attrs.type != asyncssh.FILEXFER_TYPE_REGULAR:
                raise OSError(errno.ENOTSUP, "it is not a file", path)
            if (size := attrs.size or 0) > most:
                raise OSError(errno.EFBIG, f"it has {size} bytes, more than the ceiling of {most} (max_size)", path)
            content = bytearray()
            async with self._sftp.open(path, "rb") as file:
                while len(content) <= size:
                    piece: bytes = await file.read(size + 1 - len(content))
                    if not piece:
                        break
                    content += piece
        if len(content) != size:
            raise OSError(errno.EAGAIN, "it changed while it was being read", path)
        return bytes(content)

    async def upload(self, path: str, content: bytes, overwrite: bool) -> str | None:
        """Writes a hidden draft beside `path`, and gives its path. None if `path` has this content already."""
        if not overwrite and (there := await self.entry(path)):
            if there.kind == "file" and there.size == len(content) and await self.read(path, there.size) == content:
                return None
            raise _taken(path)
        draft = join(dirname(path), f".{token_hex(12)}.tmp")
        try:
            with _as_os_errors(path):
                async with self._sftp.open(draft, "xb") as file:
                    await file.write(content)
                    with suppress(asyncssh.SFTPOpUnsupported):
                        await file.fsync()
        except OSError:
            await self.discard(draft)
            raise
        return draft

    async def replaces(self, path: str, overwrite: bool) -> bool:
        """Ask before `rename`, since some servers overwrite although the protocol forbids it."""
        taken = await self.entry(path) is not None
        if taken and not overwrite:
            raise _taken(path)
        return taken

    async def rename(self, path: str, to: str, replace: bool) -> None:
        with _as_os_errors(f"{path} to {to}"):
            await (self._sftp.posix_rename(path, to) if replace else self._sftp.rename(path, to))

    async def discard(self, draft: str) -> None:
        with suppress(OSError):
            await self.remove(draft)

    async def remove(self, path: str) -> None:
        with _as_os_errors(path):
            await self._sftp.remove(path)

    async def remove_folder(self, path: str) -> None:
        with _as_os_errors(path):
            await self._sftp.rmdir(path)

    async def set_modified(self, path: str, seconds: float) -> None:
        with _as_os_errors(path):
            await self._sftp.utime(path, (int(seconds), int(seconds)))


def _entry(name: str, attrs: asyncssh.SFTPAttrs) -> Entry:
    return Entry(name, _KINDS.get(attrs.type, "other"), attrs.size or 0, (attrs.mtime or 0) * 10**9)


def _taken(path: str) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "another file has this name", path)


class _Pin(asyncssh.SSHClient):
    """`text` has public keys or fingerprints, in lines as ssh-keyscan, ssh-keygen -l or a .pub file has them."""

    def __init__(self, text: str) -> None:
        self.shown = ""
        self.keys = []
        self._fingerprints = re.findall(r"SHA256:[A-Za-z0-9+/]{43}", text)
        for blob in re.findall(r"\bAAAA[A-Za-z0-9+/]{60,}=*", text):
            try:
                self.keys.append(asyncssh.public_key.decode_ssh_public_key(base64.b64decode(blob)))
            except ValueError as error:
                raise NotAllowed("the connection's `host_key` is not a whole public key") from error

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.shown = key.get_fingerprint("sha256")
        return self.shown in self._fingerprints


@asynccontextmanager
async def connect(context: Context) -> AsyncIterator[Server]:
    fields = context.connection.fields
    pin, login = _Pin(fields["host_key"]), _login(context)
    try:
        connection = await asyncssh.connect(
            sock=await context.dial(fields["host"], fields["port"]),
            client_factory=lambda: pin,
            known_hosts=(pin.keys, [], []),
            keepalive_interval=KEEPALIVE_SECONDS,
            # Each of these would otherwise be read from the operator's home or environment.
            config=None,
            agent_path=None,
            gss_host=None,
            host_based_auth=False,
            x509_trusted_certs=None,
            x509_trusted_cert_paths=[],
            **login,
        )
    except asyncssh.HostKeyNotVerifiable as error:
        raise ActionFailed("host_key", f"the server's key is {pin.shown}, not the connection's `host_key`") from error
    except asyncssh.PermissionDenied as error:
        raise ActionFailed("login", "the server refused the user, the password or the key") from error
    except asyncssh.Error as error:
        raise NeverSent("no SSH connection to the far end could be made", error.reason) from error
    try:
        with _as_os_errors(""):
            sftp = await connection.start_sftp_client(path_errors="surrogateescape", sftp_version=3)
        yield Server(connection, sftp)
    finally:
        connection.close()


def _login(context: Context) -> dict[str, Any]:
    secrets, keys = context.connection.secrets, None
    if "private_key" in secrets:
        try:
            keys = [asyncssh.import_private_key(secrets["private_key"])]
        except ValueError as error:
            raise NotAllowed("the connection's `private_key` is not a private key without a passphrase") from error
    elif "password" not in secrets:
        raise NotAllowed("the connection has neither a `password` nor a `private_key`")
    return {"username": context.connection.fields["user"], "password": secrets.get("password"), "client_keys": keys}
