"""The live versions, as one run of the checks saw them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from django.db import transaction
from django.db.models import F, Q

from connectors.models import Connection
from flows.checking.batch import FlowKey
from flows.checking.sources import SUFFIX, FlowFile
from flows.delivery.runtime.versions import BrokenVersion, live_methods, load_program, pinned_catalog, stored_file
from flows.language.catalog.lookup import Catalog
from flows.language.program import Program
from flows.models.flow import Flow, FlowVersion
from tenants import revision


class Overtaken(Exception):
    """A live version that the checks read has moved since, so they must run again."""


class Published:
    """Checking takes too long to hold the database's write lock, so it notes what it read, and `moving` compares."""

    def __init__(self) -> None:
        self._seen: dict[FlowKey, FlowVersion | None] = {}
        self._canaries: dict[FlowKey, FlowVersion | None] = {}
        self._pinned: dict[FlowKey, FlowVersion] = {}
        self._keeping: FlowVersion | None = None
        self._methods: dict[str, dict[str, str]] = {}

    def live(self, key: FlowKey) -> FlowVersion | None:
        if key not in self._seen:
            flow = Flow.objects.filter(tenant__slug=key[0], name=key[1]).select_related("live__flow").first()
            self._seen[key] = flow.live if flow else None
        return self._seen[key]

    def program(self, key: FlowKey) -> Program | None:
        version = self.live(key)
        try:
            return load_program(version.pk) if version else None
        except BrokenVersion:
            return None

    def canary(self, key: FlowKey) -> FlowVersion | None:
        if key not in self._canaries:
            self._canaries[key] = _canary_of(key)
        return self._canaries[key]

    def methods(self, tenant: str) -> dict[str, str]:
        if tenant not in self._methods:
            self._methods[tenant] = live_methods(tenant)
        return self._methods[tenant]

    def keep_pins(self, version: FlowVersion) -> None:
        """From now on, find the libraries that `version` includes as it has them, and not as they are live."""
        tenant, self._keeping = version.flow.tenant, version
        for name, number in version.pins.items():
            self._pinned[tenant.slug, name] = FlowVersion.objects.get(
                flow__tenant=tenant, flow__name=name, number=number
            )

    def find(self, key: FlowKey, asker: FlowFile) -> FlowFile | None:
        version = self._pinned.get(key) or self.live(key)
        return as_file(version) if version else None

    def catalog(self, file: FlowFile) -> Catalog:
        from connectors.catalog.installed import catalog_for  # few flows need it

        live = catalog_for(file.identity.tenant if file.identity else None)
        return pinned_catalog(self._keeping, live) if self._keeping else live

    @contextmanager
    def moving(self) -> Iterator[None]:
        """A transaction in which nobody else moves a live reference, and all that was seen still holds."""
        with transaction.atomic():
            revision.bump()  # Locks the counter, which every publisher takes first.
            flows = Flow.objects.filter(tenant__slug__in={tenant for tenant, _ in self._seen})
            now = {(tenant, name): live for tenant, name, live in flows.values_list("tenant__slug", "name", "live")}
            if any(now.get(key) != (version.pk if version else None) for key, version in self._seen.items()):
                raise Overtaken
            if any(_canary_of(key) != seen for key, seen in self._canaries.items()):
                raise Overtaken
            if any(live_methods(tenant) != seen for tenant, seen in self._methods.items()):
                raise Overtaken
            yield


def _canary_of(key: FlowKey) -> FlowVersion | None:
    flow = Flow.objects.filter(tenant__slug=key[0], name=key[1]).select_related("canary__flow").first()
    return flow.canary if flow else None


def as_file(version: FlowVersion) -> FlowFile:
    return FlowFile(f"{version.flow.name}{SUFFIX}", version.source, partial(stored_file, version))


def live_versions(tenant: str, canaries: bool = False) -> list[FlowVersion]:
    """Without their sources, for questions about who calls and includes whom."""
    running = Q(flow__live=F("pk")) | Q(flow__canary=F("pk")) if canaries else Q(flow__live=F("pk"))
    versions = FlowVersion.objects.filter(running, flow__tenant__slug=tenant)
    return list(versions.select_related("flow").defer("source").order_by("flow__name"))


def flows_needing(connection: Connection) -> list[str]:
    names = set()
    for version in live_versions(connection.tenant.slug, canaries=True):
        with suppress(BrokenVersion):
            if (connection.connector, connection.name) in load_program(version.pk).connections:
                names.add(version.flow.name)
    return sorted(names)
