"""What passes between a watcher of files and the door that takes its messages, in one process or over HTTP."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from msgspec import Meta, Struct

from connectors.file_place import FilePlace
from flows.language.program import Files
from flows.message.body import ReadOptions

# An offer ends with the item that takes it to either limit.
OFFER_ITEMS, OFFER_BYTES = 256, 2**20
_Slug = Annotated[str, Meta(pattern=r"\A[a-z0-9-]+\Z")]  # it becomes part of a path
_Name = Annotated[str, Meta(max_length=255)]


class Watch(Struct, frozen=True):
    """All that a watcher needs to know of a flow."""

    tenant: _Slug
    flow: _Slug
    files: Files
    options: ReadOptions
    max_size: int


class Item(Struct, array_like=True, gc=False):
    """One message. `id` is its file's, and with `row` tells it from every other.

    `claim` is the folder that its file is in, and `finished` one that its watcher has removed, which cannot come again.
    """

    id: Annotated[str, Meta(max_length=64)]
    file: _Name
    row: int | None
    content_type: Annotated[str, Meta(pattern=r"\A[ -~]{1,255}\Z")]
    body: bytes
    claim: _Name = ""
    finished: _Name = ""

    @property
    def place(self) -> FilePlace | None:
        """A watcher of the first release names no claim."""
        return FilePlace(self.claim, self.id, self.row or 0, self.finished) if self.claim else None


class Receipt(Struct):
    """By their place in the offer: the items that will never be taken, and those to offer again in `wait` seconds."""

    refused: dict[int, str] = {}
    again: list[int] = []
    wait: float = 1.0


Offer = Callable[[Watch, list[Item]], Awaitable[Receipt]]


def not_now(items: list[Item], wait: float = 1.0) -> Receipt:
    return Receipt({}, list(range(len(items))), wait)
