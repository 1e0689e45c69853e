"""The connector of the parcel example, private to the demo's tenant, and a connection to the demo's receiver."""

import secrets
from urllib.parse import urlsplit

from django.conf import settings

from connectors.catalog.adding import add
from connectors.catalog.folders import read_files
from connectors.catalog.installed import catalog_for
from connectors.connections.editing import Edit, Editor
from connectors.models import Connection
from farend.demo.receiver import HOST
from tenants.models import Tenant

NAME = "demo"


def add_connectors(tenant: Tenant, receiver_url: str) -> None:
    folder = settings.FAREND_EXAMPLES / "book-parcel"
    entry = read_files(folder / "manifest.yaml", [folder / "binding.yaml"])
    connector, base_url = entry.content.name, f"{receiver_url}/parcels"
    if not catalog_for(tenant.slug).versions(connector):
        add(entry, tenant, NAME)
    row = Connection.objects.filter(tenant=tenant, connector=connector, name=NAME).first()
    if row is None or (urlsplit(row.base_url).hostname == HOST and row.base_url != base_url):
        row = row or Connection(tenant=tenant, connector=connector, name=NAME)
        Editor(row, entry, Edit(secrets={"token": secrets.token_hex(16)}, base_url=base_url)).save()
