from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint
from flows.api.paging import page
from flows.api.schema import operation
from flows.publishing.openapi import document_of
from tenants.audit import AuditEntry
from tenants.models import Key


def _describe(key: Key) -> dict[str, Any]:
    own = {"id": key.prefix, "name": key.name, "can": key.can, "flows": key.flows}
    return {"slug": key.tenant.slug, "retention_days": key.tenant.retention_days, "key": own}


class Tenants(Endpoint):
    reading_needs = ()

    @operation("list_tenants", "The key's own tenant, as a list", outputs.page_of(outputs.Tenant))
    def get(self, request: Request) -> Response:
        return Response({"results": [_describe(self.key)], "next": None})


class OneTenant(Endpoint):
    reading_needs = ()

    @operation("show_tenant", "The tenant, and what this key may do in it", outputs.Tenant)
    def get(self, request: Request, **names: str) -> Response:
        return Response(_describe(self.key))


class FlowsDocument(Endpoint):
    @operation("describe_flows", "An OpenAPI document of the live flows, for those who call them", dict)
    def get(self, request: Request, **names: str) -> Response:
        return Response(document_of(self.tenant.slug, self.flows()))


class Audit(Endpoint):
    query_form = inputs.AuditQuery

    @operation("list_audit_entries", "Who changed what, newest first", outputs.page_of(outputs.AuditEntry))
    def get(self, request: Request, **names: str) -> Response:
        wanted = {name: self.query.get(name, "") for name in ("flow", "actor", "action")}
        entries = self.visible(AuditEntry.matching(**wanted).filter(tenant=self.tenant))
        if Key.Ability.CONFIGURE not in self.key.can:
            entries = entries.exclude(flow="")  # Members, keys and config are not for every reader.
        return page(self, entries, ["-id"], AuditEntry.describe)
