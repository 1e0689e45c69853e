"""Flow files as they are handed in: from a disk, or as uploads."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from flows.language.compiler import Identity, identify
from flows.language.folder import read_within, within_limit
from flows.language.source import MAX_FILE_SIZE
from flows.message.stored_files import ReadFile

SUFFIX = ".flow.md"


class SourceError(Exception):
    """What was handed in holds no flow to check."""


@dataclass(frozen=True, eq=False)
class FlowFile:
    """`label` is what messages call it. `read_file` gives a file that it names, the same each time it is asked."""

    label: str
    content: str | bytes
    read_file: ReadFile

    @cached_property
    def identity(self) -> Identity | None:
        return identify(self.content)


def from_paths(paths: Iterable[str | Path]) -> list[FlowFile]:
    """The files that are named, and every *.flow.md below the directories that are, each once."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        inside = list(_flows_below(path)) if path.is_dir() else [path]
        if not inside:
            raise SourceError(f"{path} holds no file whose name ends in {SUFFIX}")
        for each in inside:
            found.setdefault(Path(os.path.realpath(each)), each)
    return [from_disk(path) for path in found.values()]


def from_disk(path: Path) -> FlowFile:
    with path.open("rb") as file:
        return from_text(path, file.read(MAX_FILE_SIZE + 1))


def from_text(path: Path, content: str | bytes) -> FlowFile:
    """The flow at `path`, whether or not this is what has been saved there."""
    return FlowFile(str(path), content, cache(partial(read_within, path.parent.resolve())))


def is_flow_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIX) and not path.name.startswith(".") and path.is_file()


def _flows_below(directory: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error  # A folder that cannot be read must not make the batch silently smaller.

    for folder, folders, names in os.walk(directory, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from filter(is_flow_file, (Path(folder, name) for name in sorted(names)))


def from_upload(
    label: str, content: str | bytes, uploads: Mapping[str, bytes], otherwise: ReadFile | None = None
) -> FlowFile:
    """A browser sends names without folders, so `schemas/order.json` is the upload `order.json`."""
    taken_for: dict[str, str] = {}

    def read_file(name: str) -> bytes | None:
        base = posixpath.basename(name)
        if base not in uploads:
            return otherwise(name) if otherwise else None
        if (other := taken_for.setdefault(base, name)) != name:
            raise OSError(f"the upload {base} could be {other} or {name}; use `farend publish`, which sees folders")
        return within_limit(name, uploads[base])

    return FlowFile(label, content, read_file)
