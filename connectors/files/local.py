"""A folder on this machine.

It is held open and everything is named relative to it, so a link that is put in its path later leads nowhere.
"""

import errno
import os
import secrets
import stat
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from connectors.files.folder import Entry, Folder

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
# Opening a named pipe would otherwise wait for its writer.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def open_folder(path: Path) -> "LocalFolder":
    """The operator chose this path, so it alone may hold links."""
    path.mkdir(parents=True, exist_ok=True)
    return LocalFolder(os.open(path, _FOLDER))


class LocalFolder:
    def __init__(self, descriptor: int) -> None:
        self._fd = descriptor

    def folder(self, path: str, create: bool = False) -> "LocalFolder":
        name, _, rest = path.partition("/")
        if name == "..":
            raise PermissionError(errno.EACCES, "the path leads out of the folder", path)
        try:
            inner = LocalFolder(os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=self._fd))
        except NotADirectoryError:
            raise NotADirectoryError(errno.ENOTDIR, "a link or a file stands in place of a folder", name) from None
        except FileNotFoundError:
            if not create:
                raise
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=self._fd)
            self.sync()
            inner = self.folder(name)
        if not rest:
            return inner
        with closing(inner):
            return inner.folder(rest, create)

    def entries(self, wanted: Callable[[str], object]) -> list[Entry]:
        return [entry for name in os.listdir(self._fd) if wanted(name) and (entry := self.entry(name))]

    def entry(self, name: str) -> Entry | None:
        try:
            status = os.lstat(name, dir_fd=self._fd)
        except FileNotFoundError:
            return None
        if stat.S_ISREG(status.st_mode):
            return Entry(name, "file", status.st_size, status.st_mtime_ns)
        return Entry(name, "folder" if stat.S_ISDIR(status.st_mode) else "other", status.st_size, status.st_mtime_ns)

    def open(self, name: str) -> BinaryIO:
        return open(os.open(name, _READ, dir_fd=self._fd), "rb", buffering=2**16)

    def move(self, name: str, to: Folder, new_name: str) -> None:
        assert isinstance(to, LocalFolder)
        if to.entry(new_name):
            raise _taken(new_name)
        os.rename(name, new_name, src_dir_fd=self._fd, dst_dir_fd=to._fd)

    def write(self, name: str, content: bytes, overwrite: bool = False) -> None:
        self.place(self.draft(content), name, content, overwrite)
        self.sync()

    def draft(self, content: bytes) -> str:
        """Gives the name of a hidden file that is on disk."""
        draft = f".{secrets.token_hex(12)}.tmp"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self._fd), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            self.discard(draft)
            raise
        return draft

    def place(self, draft: str, name: str, content: bytes, overwrite: bool) -> None:
        try:
            if overwrite:
                os.rename(draft, name, src_dir_fd=self._fd, dst_dir_fd=self._fd)
            else:
                # Unlike a rename, this fails if another writer has been first.
                os.link(draft, name, src_dir_fd=self._fd, dst_dir_fd=self._fd)
        except FileExistsError:
            if not self.holds(name, content):
                raise _taken(name) from None
        finally:
            self.discard(draft)

    def discard(self, draft: str) -> None:
        with suppress(OSError):
            self.remove(draft)

    def remove(self, name: str) -> None:
        os.unlink(name, dir_fd=self._fd)

    def remove_folder(self, name: str) -> None:
        os.rmdir(name, dir_fd=self._fd)

    def set_modified(self, seconds: float) -> None:
        os.utime(self._fd, (seconds, seconds))

    def sync(self) -> None:
        os.fsync(self._fd)

    def close(self) -> None:
        os.close(self._fd)

    def holds(self, name: str, content: bytes) -> bool:
        entry = self.entry(name)
        if entry is None or entry.kind != "file" or entry.size != len(content):
            return False
        with self.open(name) as file:
            return file.read(len(content) + 1) == content


def _taken(name: str) -> FileExistsError:
    return FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name)
