from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from django.db.models import OuterRef, Subquery
from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint, one
from flows.api.paging import page, page_from
from flows.api.schema import operation
from flows.journal.description import describe, summarize
from flows.journal.search import Search
from flows.models import Correlation, Delivery


class Journal(Endpoint):
    query_form = inputs.JournalQuery

    @operation("list_deliveries", "The journal, newest first", outputs.page_of(outputs.Delivery))
    def get(self, request: Request, **names: str) -> Response:
        query = self.query
        filters = {name: query[name] for name in ("outcome", "key", "since", "swallowed") if name in query}
        wanted, [before] = query.get("flow", ""), query.get("cursor", [""])
        flows = {name for name in self.key.flows if wanted in ("", name)} if self.key.flows else {wanted}
        searches = (Search(self.tenant.slug, flow, before=before, **filters) for flow in flows)
        rows = [row for search in searches for row in search.newest(query["limit"] + 1)]
        return page_from(self, sorted(rows, key=attrgetter("id"), reverse=True), ["-id"], summarize)


class OneDelivery(Endpoint):
    @operation("show_delivery", "One delivery in full, masked", outputs.DeliveryInFull)
    def get(self, request: Request, id: str, **names: str) -> Response:
        row = Delivery.objects.filter(pk=id, tenant=self.tenant.slug)
        return Response(describe(one(self.visible(row), "delivery")))


class Correlations(Endpoint):
    query_form = inputs.CorrelationQuery

    @operation("list_correlations", "The waits for a reply, newest first", outputs.page_of(outputs.Correlation))
    def get(self, request: Request, **names: str) -> Response:
        filters = {name: self.query[name] for name in ("flow", "state") if self.query.get(name)}
        rows = self.visible(Correlation.objects.filter(tenant=self.tenant.slug, **filters)).defer("payload")
        shown = Delivery.objects.filter(pk=OuterRef("opener")).values("correlation_key")
        return page(self, rows.annotate(shown_key=Subquery(shown)), ["-id"], _describe_correlation)


def _describe_correlation(row: Any) -> dict[str, Any]:
    return {
        "key": row.shown_key,
        **{name: getattr(row, name) for name in ("flow", "state", "opener", "closer")},
        "deadline": datetime.fromtimestamp(row.deadline, UTC),
        "ended": row.ended and datetime.fromtimestamp(row.ended, UTC),
    }
