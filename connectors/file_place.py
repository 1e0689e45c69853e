"""Where a message lies among the files that a watcher has claimed."""

from typing import NamedTuple


class FilePlace(NamedTuple):
    """`file` is an id, and a whole file is its row 0. `finished` is the watcher's claim before this one."""

    claim: str
    file: str
    row: int
    finished: str
