"""The flows that an editor can see: its open buffers, and the files in its folders."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path

from flows.checking.batch import BatchWorkspace, Candidate, FlowKey
from flows.checking.lint import catalog_beside
from flows.checking.sources import FlowFile, from_disk, from_text, is_flow_file
from flows.language.workspace import Workspace

NOT_SOURCES = ("node_modules", "site-packages")


class Project:
    """It remembers where the flow files are, so make another when one may have been added."""

    def __init__(self, roots: Iterable[Path], buffers: dict[Path, str]) -> None:
        self.roots = list(roots)
        self.buffers = buffers

    def workspace(self, file: FlowFile) -> Workspace:
        """For one compilation."""
        flows_near = cache(self.flows_near)

        def find(key: FlowKey, asker: FlowFile) -> FlowFile | None:
            path = flows_near(Path(asker.label).parent).get(key)
            return self._file(path) if path else None

        return BatchWorkspace(file, Candidate(file), find, catalog_beside)

    def flows_near(self, folder: Path) -> dict[FlowKey, Path]:
        """Of two flows with one name, the one in `folder` counts."""
        flows: dict[FlowKey, Path] = {}
        beside = filter(is_flow_file, sorted(folder.glob("*")))
        for path in dict.fromkeys([*beside, *self._paths]):
            with suppress(OSError):
                key = _key(self._file(path)) if path in self.buffers else _key_on_disk(path, path.stat().st_mtime_ns)
                if key:
                    flows.setdefault(key, path)
        return flows

    def _file(self, path: Path) -> FlowFile:
        return from_text(path, self.buffers[path]) if path in self.buffers else from_disk(path)

    @cached_property
    def _paths(self) -> list[Path]:
        return [path for root in self.roots for path in _flow_files(root)]


def _flow_files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in NOT_SOURCES)
        yield from filter(is_flow_file, (Path(folder, name) for name in sorted(names)))


def _key(file: FlowFile) -> FlowKey | None:
    return (file.identity.tenant, file.identity.name) if file.identity else None


@lru_cache(maxsize=10_000)
def _key_on_disk(path: Path, modified: int) -> FlowKey | None:
    return _key(from_disk(path))
