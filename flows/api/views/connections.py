from django.db import IntegrityError
from django.db.models import QuerySet
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from connectors.catalog.installed import entry_for
from connectors.connections import stored
from connectors.connections.editing import Edit, Editor
from connectors.connections.values import Invalid
from connectors.models import Connection
from flows.api import inputs, outputs
from flows.api.base import Endpoint, one
from flows.api.paging import page
from flows.api.problems import Problem
from flows.api.schema import operation
from flows.checking.published import flows_needing
from tenants.models import Key


class OfConnections(Endpoint):
    needs = (Key.Ability.CONFIGURE,)

    def check_key(self, needed: tuple[str, ...]) -> None:
        super().check_key(needed)
        if self.key.flows:
            raise Problem(403, "forbidden", "All flows share the connections, and this key is limited to some.")

    def connections(self) -> QuerySet[Connection]:
        """Those that the address names."""
        return stored.connections().filter(**self.kwargs | {"tenant": self.tenant})


class Connections(OfConnections):
    query_form = inputs.Paged

    @operation("list_connections", "The connections, without credentials", outputs.page_of(outputs.Connection))
    def get(self, request: Request, **names: str) -> Response:
        return page(self, self.connections(), ["connector", "name"], stored.describe)


class OneConnection(OfConnections):
    changing_form = inputs.Forcing

    @operation("show_connection", "One connection, without credentials", outputs.Connection)
    def get(self, request: Request, **names: str) -> Response:
        return Response(stored.describe(one(self.connections(), "connection")))

    @operation("put_connection", "Add a connection, or change it", outputs.Connection, inputs.ConnectionEdit)
    def put(self, request: Request, tenant: str, connector: str, name: str) -> Response:
        given = self.body(inputs.ConnectionEdit)
        row = self.connections().first() or Connection(tenant=self.tenant, connector=connector, name=name)
        try:
            entry = entry_for(tenant, connector, given.pop("major", row.major))
            editor = Editor(row, entry, Edit(**given))
        except Invalid as error:
            raise ValidationError({error.name: error.message}) from error
        if row.pk is not None:
            self.confirm(row)
        try:
            editor.save()
        except IntegrityError as error:
            raise Problem(409, "conflict", f"Somebody else has just added {row}.") from error
        return Response(stored.describe(one(self.connections(), "connection")))

    @operation("remove_connection", "Remove a connection")
    def delete(self, request: Request, **names: str) -> Response:
        row = one(self.connections(), "connection")
        self.confirm(row)
        row.delete()
        return Response(status=204)

    def confirm(self, row: Connection) -> None:
        if not self.query["force"] and (flows := flows_needing(row)):
            raise Problem(
                409, "conflict", f"These live flows need {row}: {', '.join(flows)}. Add ?force=true to go on."
            )
