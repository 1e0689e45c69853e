from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint, one
from flows.api.paging import page_from
from flows.api.problems import Problem
from flows.api.schema import operation
from flows.delivery.queue import far_ends
from flows.models import FarEnd
from tenants.models import Key


class OfFarEnds(Endpoint):
    needs = (Key.Ability.OPERATE,)

    def rows(self) -> QuerySet[FarEnd]:
        """Flows share their far ends, so a key that is limited to some flows sees none."""
        return FarEnd.objects.none() if self.key.flows else FarEnd.objects.filter(tenant=self.tenant.slug)


class FarEnds(OfFarEnds):
    query_form = inputs.FarEndQuery

    @operation("list_far_ends", "The far ends that flows have called", outputs.page_of(outputs.FarEnd))
    def get(self, request: Request, **names: str) -> Response:
        [after] = self.query.get("cursor", [0])
        rows = self.rows().filter(pk__gt=after, **{"state": self.query["state"]} if self.query.get("state") else {})
        found = list(rows.order_by("pk")[: self.query["limit"] + 1])
        described = {each["id"]: each for each in far_ends.describe_all(found)}
        return page_from(self, found, ["pk"], lambda row: described[row.pk])


class TryNow(OfFarEnds):
    @operation("try_far_end_now", "End its pause, probe it, and send it one real message")
    def post(self, request: Request, far_end: int, **names: str) -> Response:
        self.body(inputs.Strict)
        if not far_ends.try_now(one(self.rows().filter(pk=far_end), "far end")):
            raise Problem(409, "conflict", "It is up, and holds nothing back.")
        return Response(status=204)
