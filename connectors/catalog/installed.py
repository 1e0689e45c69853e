"""The catalog of an installation, as one tenant sees it."""

from collections.abc import Collection, Sequence

from django.conf import settings
from django.db.models import Q, QuerySet

from connectors.catalog.artifacts import load_bundle
from connectors.catalog.sources import FileCatalog
from connectors.connections.stored import connections, facts_of
from connectors.connections.values import Invalid
from connectors.models import Artifact
from flows.language.catalog.lookup import ConnectionFacts, Unsupported
from flows.language.catalog.model import Entry, Manifest, Version
from flows.language.expressions.errors import suggestion


def catalog_for(tenant: str | None) -> "InstalledCatalog":
    """Without a tenant, what all of them share."""
    return InstalledCatalog(tenant)


class InstalledCatalog(FileCatalog):
    advice = "`farend connector add MANIFEST --binding FILE` adds it"

    def __init__(self, tenant: str | None) -> None:
        super().__init__(settings.FAREND_CATALOGS)
        self.tenant = tenant

    @property
    def rows(self) -> QuerySet[Artifact]:
        return Artifact.objects.filter(Q(tenant=None) | Q(tenant__slug=self.tenant or ""))

    def namespaces(self) -> Collection[str]:
        return {*super().namespaces(), *self.rows.values_list("namespace", flat=True)}

    def versions(self, namespace: str) -> Collection[Version]:
        stored = self.rows.filter(namespace=namespace).values_list("version", flat=True)
        if not stored:
            return super().versions(namespace)
        if owner := self.owner(namespace):
            raise Unsupported(f"both the installation's own catalog and {owner} have `{namespace}`; only one may")
        return [Version.parse(version) for version in stored]

    def entry(self, namespace: str, version: Version) -> Entry:
        row = self.rows.filter(namespace=namespace, version=str(version)).first()
        return super().entry(namespace, version) if row is None else entry_of(row)

    def connections(self, connector: str) -> Sequence[ConnectionFacts]:
        return [facts_of(row) for row in connections().filter(tenant__slug=self.tenant or "", connector=connector)]


def entry_for(tenant: str, connector: str, major: int | None) -> Entry:
    """The newest version of a connector, or of one of its major versions."""
    catalog = catalog_for(tenant)
    try:
        entry = catalog.newest(connector, major)
    except Unsupported as error:
        raise Invalid("", str(error)) from error
    if entry is None or not isinstance(entry.content, Manifest):
        others = set(catalog.namespaces()) - {connector}
        wanted = f"`{connector}`" if major is None else f"`{connector}` in version {major}"
        raise Invalid(
            "", f"the catalog has no connector {wanted}{suggestion(connector, others) or '; ' + catalog.advice}"
        )
    return entry


def entry_of(row: Artifact) -> Entry:
    entry = load_bundle(bytes(row.bundle))
    if entry.digest != row.digest:
        raise Unsupported(f"the stored content of {row} does not match its digest")
    return entry
