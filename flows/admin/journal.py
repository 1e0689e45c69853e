"""The journal's list and the page of one delivery."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern

from flows.admin.base import PAGE_SIZE, BySlugAdmin, csv_download, download
from flows.admin.filters import JournalFilter
from flows.admin.timeline import failing_lines, timeline
from flows.delivery.queue import waiting
from flows.journal.description import describe, record_of, with_errors
from flows.journal.export import csv_of
from flows.journal.search import Search
from flows.models import Correlation, Delivery, FlowVersion, Message


class DeliveryAdmin(BySlugAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.route("export/", "export", self.export_view), *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Pages follow each other by id, because both counting and skipping rows slow down as the journal grows."""
        self.require_view(request)
        form = JournalFilter(request)
        rows = form.search().newest(PAGE_SIZE + 1) if form.is_valid() else []
        return self.page(
            request,
            "journal",
            opts=None,
            title="Journal",
            form=form,
            rows=with_errors(rows[:PAGE_SIZE]),
            older=rows[PAGE_SIZE - 1].id if len(rows) > PAGE_SIZE else None,
        )

    def export_view(self, request: HttpRequest) -> HttpResponseBase:
        self.require_view(request)
        form = JournalFilter(request)
        if not form.is_valid():
            return self.changelist_view(request)
        return csv_download(csv_of(form.search()), "journal.csv")

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        row = self.viewable(request, object_id)
        if name := request.GET.get("download"):
            return _as_test(request, row) if name == "test" else _download(row, name)
        versions = FlowVersion.objects.filter(flow__tenant__slug=row.tenant, flow__name=row.flow)
        version, described = versions.filter(number=row.version).first(), describe(row)
        errors = [described["error"], described["fault_error"], *described["swallowed_errors"]]
        if version and any(errors):
            failing_lines(version.source, [error for error in errors if error])
        return self.page(
            request,
            "delivery",
            title=f"Delivery {row.id}",
            original=row,
            row=described,
            version=version,
            timeline=timeline(described),
            **_relatives(row),
        )


def _relatives(row: Delivery) -> dict[str, Any]:
    children = Delivery.objects.filter(parent=row.id).defer("detail").order_by("id")[:PAGE_SIZE]
    attempts = Search(row.tenant, key=row.message).newest(PAGE_SIZE) if row.message else []
    message = Message.objects.filter(id=row.message).defer("payload", "answer").first() if row.message else None
    opened = Correlation.objects.filter(message=row.message or row.id).defer("payload")[:PAGE_SIZE]
    return {
        "children": with_errors(list(children)),
        "attempts": with_errors([attempt for attempt in reversed(attempts) if attempt.message == row.message]),
        "queued": message,
        "waiting": next(waiting.explained(waiting.named([message.id])), None) if message else None,
        "opened": opened,
    }


def _as_test(request: HttpRequest, row: Delivery) -> HttpResponse:
    from flows.testing.as_test import as_test  # the engine, which the page itself does not need
    from flows.testing.recorded import NotRepeatable

    try:
        return download(as_test(row).encode(), f"{row.id}-test.md")
    except NotRepeatable as reason:
        messages.error(request, f"This delivery cannot become a test: {reason}.")
        return redirect("admin:flows_delivery_change", row.id)


def _download(row: Delivery, name: str) -> HttpResponse:
    record = record_of(row)
    parts = {"received": record.received, "answer": record.answer}
    for number, call in enumerate(record.calls, start=1):
        parts |= {f"sent-{number}": call.sent, f"answered-{number}": call.answered}
    if (part := parts.get(name)) is None:
        raise Http404
    return download(part.body, f"{row.id}-{name}.bin")
