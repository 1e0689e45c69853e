"""Everything in the catalogs, for the command and the admin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.conf import settings

from connectors.catalog import python
from connectors.catalog.installed import catalog_for, entry_of
from connectors.catalog.sources import FileCatalog
from connectors.models import Artifact
from flows.language.catalog.lookup import Unsupported
from flows.language.catalog.model import Entry, Manifest, Version
from tenants.models import Tenant


@dataclass(frozen=True)
class Listed:
    """One that cannot be used has a `problem` in place of its `entry`."""

    name: str
    version: Version | None
    source: str
    tenant: str | None = None
    entry: Entry | None = None
    problem: str | None = None

    def summary(self) -> dict[str, Any]:
        content = self.entry.content if self.entry else None
        manifest = content if isinstance(content, Manifest) else None
        return {
            "name": self.name,
            "version": self.version and str(self.version),
            "kind": content and ("connector" if manifest else "filters"),
            "bindings": list(self.entry.bindings) if self.entry else [],
            "actions": list(manifest.actions) if manifest else [],
            "triggers": list(manifest.triggers) if manifest else [],
            "source": self.source,
            "tenant": self.tenant,
            "digest": self.entry and self.entry.digest,
            "problem": self.problem,
        }


def listed(tenant: Tenant | None = None) -> list[Listed]:
    """Without a tenant, the private entries of all are among them."""
    rows = catalog_for(tenant.slug).rows if tenant else Artifact.objects.all()
    found = list(_in_files())
    for row in rows.select_related("tenant"):
        owner = row.tenant.slug if row.tenant else None
        found.append(_listed(row.namespace, Version.parse(row.version), "added", owner, partial(entry_of, row)))
    return sorted(found, key=lambda each: (each.name, each.tenant or "", each.version or ()))


def _in_files() -> Iterator[Listed]:
    files = FileCatalog(settings.FAREND_CATALOGS)
    for name in files.namespaces():
        source = "standard" if name in python.STANDARD_NAMES else "python" if name in python.plugins() else "directory"
        try:
            versions = files.versions(name)
        except Unsupported as error:
            yield Listed(name, None, source, problem=str(error))
        else:
            yield from (_listed(name, each, source, None, partial(files.entry, name, each)) for each in versions)


def _listed(name: str, version: Version, source: str, tenant: str | None, load: Callable[[], Entry]) -> Listed:
    try:
        return Listed(name, version, source, tenant, load())
    except Unsupported as error:
        return Listed(name, version, source, tenant, problem=str(error))
