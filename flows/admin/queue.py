"""The queue: how many wait in each flow, why each message waits, and the buttons that hurry or cancel them."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Count, Min, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.views.decorators.http import require_POST

from flows.admin.base import PAGE_SIZE, BySlugAdmin, number_in, slugs_of
from flows.admin.filters import QueueFilter
from flows.delivery.queue import control, waiting
from flows.delivery.queue.waiting import Waiting
from flows.models import Delivery, Flow, Message
from tenants.access import visible_tenants
from tenants.models import Role

_LIST = "admin:flows_queuedmessage_changelist"


class QueueAdmin(BySlugAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Message]:
        return super().get_queryset(request).filter(waiting.QUEUED).defer("payload", "answer")

    def get_urls(self) -> list[URLPattern]:
        return [self.route("act/", "act", require_POST(self.act_view)), *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view(request)
        form, seen_at, operated = QueueFilter(request), time.time(), slugs_of(request, Role.OPERATOR)
        found, flows = [], []
        if form.is_valid():
            matching = self._matching(request, form, Role.VIEWER, seq__gt=form.cleaned_data["after"] or 0)
            found, flows = list(islice(matching, PAGE_SIZE + 1)), self._flows(request, form)
        rows = found[:PAGE_SIZE]
        journalled = Delivery.objects.filter(id__in=[row.message.last_delivery or row.message.id for row in rows])
        deliveries = {each["message"]: each for each in journalled.values("id", "message", "dedup_key")}

        def may_operate(slug: str) -> bool:
            return operated is None or slug in operated

        return self.page(
            request,
            "queue",
            opts=None,
            title="Queue",
            form=form,
            flows=[(flow, counts, may_operate(flow.tenant.slug)) for flow, counts in flows],
            rows=[(row, deliveries.get(row.message.id), may_operate(row.message.tenant)) for row in rows],
            may_operate=any(may_operate(row.message.tenant) for row in rows),
            one_flow=len(flows) == 1,
            after=rows[-1].message.seq if len(found) > PAGE_SIZE else None,
            seen_at=repr(seen_at),
        )

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return redirect(f"{reverse(_LIST)}?key={self.viewable(request, object_id).id}")

    def act_view(self, request: HttpRequest) -> HttpResponse:
        """On one message, or on all that match the page's filter and had come when it was drawn."""
        if not self.holds(request, Role.OPERATOR):
            raise PermissionDenied
        form, action = QueueFilter(request), request.POST.get("action", "")
        if action not in ("retry_now", "cancel") or not form.is_valid():
            raise BadRequest("The action is retry_now or cancel, and its filter must be valid.")
        if "message" in request.POST:
            one = Message.objects.filter(seq=number_in(request.POST["message"], int))
            chosen = list(waiting.explained(self.narrow(request, one, Role.OPERATOR)))
        else:
            seen_at = number_in(request.POST.get("seen_at", ""), float)
            chosen = list(self._matching(request, form, Role.OPERATOR, accepted__lte=seen_at))
        if not chosen:
            messages.warning(request, "None of those messages is left for you to change.")
        elif action == "cancel":
            _report(request, control.cancel(chosen), "Cancelled", control.NOT_CANCELLED)
        else:
            _report(request, control.retry_now(chosen), "Hurried", control.NOT_HURRIED)
            for note in control.notes_on_hurrying(chosen):
                messages.info(request, note)
        return redirect(f"{reverse(_LIST)}?{request.GET.urlencode()}")

    def _matching(self, request: HttpRequest, form: QueueFilter, role: str, **bounds: Any) -> Iterator[Waiting]:
        terms = form.cleaned_data
        rows = waiting.named([terms["key"]]) if terms["key"] else waiting.queued()
        rows = rows.filter(**form.chosen(), **{"state": terms["state"]} if terms["state"] else {}, **bounds)
        return waiting.explained(self.narrow(request, rows, role), terms["reason"])

    def _flows(self, request: HttpRequest, form: QueueFilter) -> list[tuple[Flow, dict[str, Any]]]:
        """Those that have queued messages, or are paused."""
        chosen = form.chosen()
        by_flow = self.narrow(request, waiting.queued(**chosen), Role.VIEWER).values("lane")
        counts = {state: Count("seq", filter=Q(state=state)) for state in waiting.STATES}
        found = {each["lane"]: each for each in by_flow.annotate(**counts, oldest=Min("accepted"))}
        flows = Flow.objects.filter(tenant__in=visible_tenants(request.user)).select_related("tenant")
        flows = flows.filter(**{{"tenant": "tenant__slug", "flow": "name"}[name]: chosen[name] for name in chosen})
        shown = flows.filter(Q(paused=True) | Q(name__in={lane.partition("/")[2] for lane in found}))
        return [
            (flow, found.get(str(flow), {}))
            for flow in shown.order_by("tenant__slug", "name")
            if flow.paused or str(flow) in found
        ]


def _report(request: HttpRequest, counts: control.Counts, done: str, why_left: str) -> None:
    if counts.changed:
        messages.success(request, f"{done}: {counts.changed:,}.")
    if counts.left:
        messages.warning(request, f"Left alone: {counts.left:,} ({why_left}).")
