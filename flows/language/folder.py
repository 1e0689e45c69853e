"""Reads the files that a flow or a binding names, for the workspaces that lie on a disk."""

import os
from pathlib import Path

MAX_NAMED_FILE_SIZE = 16 * 2**20


def read_within(folder: Path, name: str) -> bytes | None:
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(folder):
        raise OSError(f"{name} leads outside the flow's folder; save a copy beside the flow and name that")
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return within_limit(name, file.read(MAX_NAMED_FILE_SIZE + 1))


def within_limit(name: str, content: bytes) -> bytes:
    if len(content) > MAX_NAMED_FILE_SIZE:
        raise OSError(f"{name} is larger than {MAX_NAMED_FILE_SIZE // 2**20} MiB")
    return content
