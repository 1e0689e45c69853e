"""Adds an entry to the installation's own catalog."""

from django.db import transaction

from connectors.catalog import python
from connectors.catalog.artifacts import Refused, digest_of
from connectors.catalog.compatibility import breaks
from connectors.catalog.installed import catalog_for, entry_of
from connectors.models import Artifact
from flows.language.catalog.model import Entry
from flows.message import json
from tenants import revision
from tenants.models import Tenant


@transaction.atomic
def add(entry: Entry, tenant: Tenant | None, author: str) -> bool:
    """Whether anything was new. With a tenant the entry is theirs alone. Raises Refused or Unsupported."""
    revision.bump()  # Locks the counter, so that two versions are never added unseen by each other.
    content = entry.content
    _check_ownership(content.name, tenant)
    rows = list(Artifact.objects.filter(tenant=tenant, namespace=content.name))
    for row in rows:
        if row.version == str(content.version):
            return _add_bindings(row, entry)
    for other in (entry_of(row) for row in rows if row.version.startswith(f"{content.version.major}.")):
        older, newer = sorted((entry, other), key=lambda each: each.content.version)
        if reasons := breaks(older.content, newer.content):
            advice = f"{newer} breaks {older}, so it needs a new major version"
            raise Refused([*(f"{newer}: {reason}" for reason in reasons), advice])
    Artifact.objects.create(
        tenant=tenant,
        namespace=content.name,
        version=str(content.version),
        digest=entry.digest,
        bundle=entry.bundle,
        author=author,
    )
    return True


def _check_ownership(namespace: str, tenant: Tenant | None) -> None:
    owner, rows = catalog_for(None).owner(namespace), Artifact.objects.filter(namespace=namespace)
    if tenant is None:
        if private := rows.exclude(tenant=None).values_list("tenant__slug", flat=True).first():
            owner = owner or f"the tenant {private}"
    elif rows.filter(tenant=None).exists() or namespace in python.plugins():
        owner = owner or "the whole installation"
    if owner:
        raise Refused([f"the namespace `{namespace}` belongs to {owner}; choose another"])


def _add_bindings(row: Artifact, entry: Entry) -> bool:
    """A version may gain a binding of another kind. Nothing else about it ever changes."""
    if row.digest != entry.digest:
        raise Refused([f"{entry} is in the catalog with other content, and never changes; give this a new version"])
    bundle = json.decode(bytes(row.bundle))
    kept = {each["document"]["kind"]: each for each in bundle["bindings"]}
    before = len(kept)
    for each in json.decode(entry.bundle)["bindings"]:
        kind = each["document"]["kind"]
        if digest_of(kept.setdefault(kind, each)) != digest_of(each):
            raise Refused([f"{entry} has another {kind} binding, which never changes; give the manifest a new version"])
    Artifact.objects.filter(pk=row.pk).update(bundle=json.encode(bundle | {"bindings": list(kept.values())}))
    return len(kept) > before
