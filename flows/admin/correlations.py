"""The replies that flows are waiting for, and how earlier waits ended."""

from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from flows.admin.base import PAGE_SIZE, BySlugAdmin
from flows.admin.filters import CorrelationFilter
from flows.delivery.ids import correlation_digest
from flows.models import Correlation, Delivery
from flows.models.correlation import CorrelationState


class CorrelationAdmin(BySlugAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view(request)
        form = CorrelationFilter(request)
        found = list(_matching(self.get_queryset(request), form)[: PAGE_SIZE + 1]) if form.is_valid() else []
        rows = found[:PAGE_SIZE]
        keys = dict(Delivery.objects.filter(id__in=[row.opener for row in rows]).values_list("id", "correlation_key"))
        return self.page(
            request,
            "correlations",
            opts=None,
            title="Correlations",
            form=form,
            rows=[(row, _shown(row, keys.get(row.opener)), row.opener in keys) for row in rows],
            last=rows[-1] if len(found) > PAGE_SIZE else None,
        )

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return redirect("admin:flows_delivery_change", self.viewable(request, object_id).opener)


def _matching(rows: QuerySet[Correlation], form: CorrelationFilter) -> QuerySet[Correlation]:
    """A key is found in any state. Open ones come by the nearest deadline, and the others by the latest."""
    terms, rows = form.cleaned_data, rows.defer("payload").filter(**form.chosen())
    state = terms["state"] or CorrelationState.OPEN
    if key := terms["key"]:
        rows = rows.filter(key__in=[correlation_digest(slug, key) for slug in form.slugs])
    else:
        rows = rows.filter(state=state)
    sign, beyond = ("", "gt") if state == CorrelationState.OPEN else ("-", "lt")
    if (deadline := terms["deadline"]) is not None:
        later = Q(**{f"deadline__{beyond}": deadline}) | Q(**{f"pk__{beyond}": terms["after"] or 0})
        rows = rows.filter(later, **{f"deadline__{beyond}e": deadline})
    return rows.order_by(f"{sign}deadline", f"{sign}pk")


def _shown(row: Correlation, journalled: str | None) -> str | None:
    """The key as the opener's journal row has it. That may be masked, or be another key of the same delivery."""
    return journalled if journalled and correlation_digest(row.tenant, journalled) == bytes(row.key) else None
