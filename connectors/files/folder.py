"""All that the file connector asks of a folder, be it on this machine or on a server."""

from collections.abc import Callable
from typing import BinaryIO, Literal, NamedTuple, Protocol


class Entry(NamedTuple):
    """`modified` is in nanoseconds. A link is of the kind `other`, whatever it points to."""

    name: str
    kind: Literal["file", "folder", "other"]
    size: int
    modified: int


class Folder(Protocol):
    """An open folder. Its methods block, raise OSError, and never follow a link. A name is one part of a path."""

    def folder(self, path: str, create: bool = False) -> "Folder":
        """A folder below this one, which the caller closes."""

    def entries(self, wanted: Callable[[str], object]) -> list[Entry]:
        """Those whose name is wanted."""

    def entry(self, name: str) -> Entry | None: ...

    def open(self, name: str) -> BinaryIO:
        """For reading."""

    def move(self, name: str, to: "Folder", new_name: str) -> None:
        """In one step. Raises FileExistsError if the new name is taken."""

    def write(self, name: str, content: bytes, overwrite: bool = False) -> None:
        """The file appears whole, and is on disk. Without `overwrite`, other content raises FileExistsError."""

    def remove(self, name: str) -> None: ...

    def remove_folder(self, name: str) -> None:
        """Only an empty one."""

    def set_modified(self, seconds: float) -> None:
        """Set the time of this folder itself."""

    def sync(self) -> None:
        """Return once the moves into and out of this folder are on disk."""

    def close(self) -> None: ...
