"""The catalog as a published version keeps it. Nothing that is added or changed later is seen here."""

import json
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

from connectors.catalog.artifacts import load_bundle
from flows.language.catalog.lookup import PINS, Catalog, ConnectionFacts, Unsupported
from flows.language.catalog.model import Entry, Version


class PinnedCatalog:
    """Connections are checked only if there is a `live` catalog to ask about them."""

    advice = "publish the flow again"

    def __init__(self, read_file: Callable[[str], bytes | None], live: Catalog | None = None) -> None:
        self._read_file = read_file
        self._live = live

    @cached_property
    def index(self) -> dict[str, Any]:
        """`connections` lists each (connector, name) that the version uses."""
        return json.loads(self._read_file(PINS) or '{"entries": [], "defaults": {}, "connections": []}')

    def namespaces(self) -> dict[str, str]:
        return {name.split("/")[1]: name for name in self.index["entries"]}

    def versions(self, namespace: str) -> Collection[Version]:
        name = self.namespaces().get(namespace)
        return [Version.parse(name.split("/")[2])] if name else []

    def entry(self, namespace: str, version: Version) -> Entry:
        name = self.namespaces()[namespace]
        bundle = self._read_file(name)
        if bundle is None or not name.endswith((entry := load_bundle(bundle)).digest):
            raise Unsupported(f"the pinned content of {namespace} {version} does not match its digest")
        return entry

    def connections(self, connector: str) -> Sequence[ConnectionFacts] | None:
        return self._live.connections(connector) if self._live else None

    def pinned_default(self, connector: str) -> str | None:
        return self.index["defaults"].get(connector)
