"""The catalogs that need no database, as one. A namespace belongs to exactly one of them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from connectors.catalog import python
from connectors.catalog.compatibility import breaks
from connectors.catalog.folders import Folders, checked_entry
from flows.language.catalog.lookup import ConnectionFacts, Unsupported
from flows.language.catalog.model import Entry, Version
from flows.language.expressions.paths import ROOTS

RESERVED = python.OUR_NAMES | {name for name in ROOTS if name.isidentifier()} | {"item", "index", "loop"}


class FileCatalog:
    """The standard connectors, those that come with installed code, and those in `directories`."""

    advice = "put its manifest in the flow's folder, or in a folder `connectors` beside that or above it"

    def __init__(self, directories: Iterable[Path]) -> None:
        self.folders = Folders(directories)

    def namespaces(self) -> Collection[str]:
        return {*python.STANDARD_NAMES, *python.plugins(), *self.folders.index.keys() - RESERVED}

    def owner(self, namespace: str) -> str | None:
        """Who has this namespace, in words."""
        if namespace in RESERVED:
            return "Farend itself"
        if python.manifest_file(namespace):
            return "an installed Python package"
        paths = [path for paths in self.folders.index.get(namespace, {}).values() for path in paths]
        return f"the directory {paths[0].parent}" if paths else None

    def versions(self, namespace: str) -> Collection[Version]:
        if path := python.manifest_file(namespace):
            return [checked_entry(path).content.version]
        return [] if namespace in RESERVED else list(self.folders.index.get(namespace, ()))

    def entry(self, namespace: str, version: Version) -> Entry:
        if path := python.manifest_file(namespace):
            entry = checked_entry(path)
            if entry.content.name != namespace:
                raise Unsupported(f"{path} comes with the entry point `{namespace}`, but is the manifest of {entry}")
            return entry
        entry = self.folders.entry(namespace, version)
        earlier = [each for each in self.folders.index[namespace] if each.major == version.major and each < version]
        for older in (self.folders.entry(namespace, each) for each in sorted(earlier)):
            if reasons := breaks(older.content, entry.content):
                raise Unsupported(f"{entry} needs a new major version, since it breaks {older}: {reasons[0]}")
        return entry

    def newest(self, namespace: str, major: int | None = None) -> Entry | None:
        """Raises Unsupported."""
        versions = [version for version in self.versions(namespace) if major in (None, version.major)]
        return self.entry(namespace, max(versions)) if versions else None

    def connections(self, connector: str) -> Sequence[ConnectionFacts] | None:
        return None

    def pinned_default(self, connector: str) -> str | None:
        return None


def workspace_catalog(folder: Path, configured: Iterable[Path] = ()) -> FileCatalog:
    """For a flow in `folder`, where there is no database."""
    return FileCatalog([*configured, *_around(folder.resolve())])


def _around(folder: Path) -> Iterator[Path]:
    yield folder
    for parent in folder.parents:
        yield parent / "connectors"
        if (parent / ".git").exists():
            return
