"""Manifests, bindings and packages that lie in directories."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from pathlib import Path

from connectors.catalog.artifacts import BindingFile, Refused, read_artifact
from flows.language.catalog.lookup import Unsupported
from flows.language.catalog.model import Entry, Version
from flows.language.folder import read_within
from flows.language.source import MAX_FILE_SIZE

DEPTH = 3
_SKIPPED = ("node_modules", "__pycache__", "site-packages")
# Only the file that a flow needs is parsed, so its name and version are found by their lines.
# They are read leniently, so that a slip in one is reported and does not hide the file.
_HEADING = re.compile(
    rb"(?m)(?:^|\r)(?:\xef\xbb\xbf)?(manifest|package|binding|connector|namespace|version) *:"
    rb"""(?:[ \t]|\xc2\xa0)*["']?([\w.-]+)"""
)
_VERSION = re.compile(r"\d{1,9}(?:\.\d{1,9}){0,2}")


def read_files(manifest: Path, bindings: Iterable[Path]) -> Entry:
    """Raises Refused or OSError."""
    return read_artifact(str(manifest), _read(manifest), [_binding_file(path) for path in bindings])


def _binding_file(path: Path) -> BindingFile:
    return str(path), _read(path), partial(read_within, path.parent.resolve())


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_FILE_SIZE + 1)


def checked_entry(manifest: Path, bindings: Iterable[Path] = ()) -> Entry:
    """Read again only if a file in their folder has changed. Raises Unsupported."""
    try:
        stamp = sorted((each.name, each.stat().st_mtime_ns) for each in os.scandir(manifest.parent) if each.is_file())
        return _cached(manifest, tuple(bindings), tuple(each for each in stamp if not each[0].endswith(".md")))
    except (Refused, OSError) as error:
        raise Unsupported(str(error)) from error


@lru_cache(maxsize=128)
def _cached(manifest: Path, bindings: tuple[Path, ...], stamp: object) -> Entry:
    return read_files(manifest, bindings)


class Folders:
    """A binding belongs to the manifests of its connector in its own directory."""

    def __init__(self, directories: Iterable[Path]) -> None:
        self.directories = list(directories)
        self._bindings: dict[tuple[Path, str], list[Path]] = defaultdict(list)

    @cached_property
    def index(self) -> dict[str, dict[Version, list[Path]]]:
        index: dict[str, dict[Version, list[Path]]] = {}
        for path in dict.fromkeys(path for directory in self.directories for path in _yaml_files(directory)):
            try:
                heading = {key.decode(): value.decode().lower() for key, value in _HEADING.findall(_read(path))}
            except OSError:
                continue
            name, version = heading.get("connector") or heading.get("namespace"), heading.get("version", "")
            if name and "binding" in heading:
                self._bindings[path.parent, name].append(path)
            elif name and heading.keys() & {"manifest", "package"}:
                # One whose version is malformed is listed all the same, so that its error is shown when it is used.
                parsed = Version.parse(version if _VERSION.fullmatch(version) else "0")
                index.setdefault(name, {}).setdefault(parsed, []).append(path)
        return index

    def entry(self, namespace: str, version: Version) -> Entry:
        paths = self.index[namespace][version]
        first, *others = (checked_entry(path, self._bindings[path.parent, namespace]) for path in paths)
        for path, other in zip(paths[1:], others, strict=True):
            if other.digest != first.digest:
                raise Unsupported(f"{paths[0]} and {path} are both {first}, and differ; give one a new version")
        return first


def _yaml_files(directory: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(directory):
        deep = len(Path(folder).relative_to(directory).parts) >= DEPTH
        folders[:] = [] if deep else sorted(name for name in folders if name[0] != "." and name not in _SKIPPED)
        paths = (Path(folder, name) for name in sorted(names) if name.endswith((".yaml", ".yml")) and name[0] != ".")
        yield from filter(Path.is_file, paths)
