"""What a flow may see outside its own text: the files beside it, and the other flows of its tenant."""

import posixpath
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from flows.message.errors import MessageError

if TYPE_CHECKING:
    from flows.language.catalog.lookup import Catalog


class Workspace(Protocol):
    @property
    def catalog(self) -> "Catalog":
        """Asked for only if the flow names a connector or a package of filters."""

    @property
    def hard_limit(self) -> int:
        """The largest `max_size` that the installation allows."""

    def read_file(self, name: str) -> bytes | None:
        """A file under the flow's folder, or None if there is none. May raise OSError."""

    def find_flow(self, name: str) -> "tuple[str | bytes, Workspace] | None":
        """The source of another flow of the tenant, and the workspace that it has."""


class Files:
    """Keeps what was read, so that a version can store it, and lets no name out of the folder."""

    def __init__(self, read_file: Callable[[str], bytes | None]) -> None:
        self._read_file = read_file
        self.contents: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        name = relative_name(name)
        if name not in self.contents:
            try:
                content = self._read_file(name)
            except OSError as error:
                raise MessageError(f"cannot read `{name}`: {error.strerror or error}") from error
            if content is None:
                return None
            self.contents[name] = content
        return self.contents[name]

    def require(self, name: str) -> bytes:
        content = self.read(name)
        if content is None:
            raise MessageError(f"there is no file `{name}` in the flow's folder")
        return content


def relative_name(name: str) -> str:
    normal = posixpath.normpath(name)
    if "\\" in name:
        raise MessageError(f"the file name `{name}` has a backslash; separate folders with /")
    if normal.startswith("/") or normal.split("/")[0] in (".", "..") or ":" in name or not name.isprintable():
        raise MessageError(f"`{name}` is not the name of a file inside the flow's folder")
    return normal
