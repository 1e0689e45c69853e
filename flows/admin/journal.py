"""The journal's list and the page of one delivery."""

from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget, UnfoldBooleanWidget

from flows.admin.base import ReadOnlyAdmin, download
from flows.journal.description import describe, record_of, summarize
from flows.journal.search import Search, read_since
from flows.language.document import parse_document
from flows.models.flow import Flow, FlowVersion
from flows.models.journal import Delivery, Outcome
from tenants.models import Tenant

PAGE_SIZE = 50


class SearchForm(forms.Form):
    key = forms.CharField(label="Id or key", required=False, widget=UnfoldAdminTextInputWidget)
    tenant = forms.ChoiceField(required=False, widget=UnfoldAdminSelectWidget)
    flow = forms.ChoiceField(required=False, widget=UnfoldAdminSelectWidget)
    outcome = forms.ChoiceField(required=False, choices=[("", "Any"), *Outcome.choices], widget=UnfoldAdminSelectWidget)
    since = forms.CharField(required=False, widget=UnfoldAdminTextInputWidget({"placeholder": "2h or 2027-01-31"}))
    swallowed = forms.BooleanField(label="Swallowed an error", required=False, widget=UnfoldBooleanWidget)
    before = forms.CharField(required=False)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._offer("tenant", Tenant.objects.values_list("slug", flat=True))
        self._offer("flow", Flow.objects.order_by("name").values_list("name", flat=True).distinct())

    def _offer(self, name: str, values: Any) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = [("", "Any"), *((value, value) for value in values)]

    def clean_since(self) -> float | None:
        try:
            return read_since(text) if (text := self.cleaned_data["since"]) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error


class DeliveryAdmin(ReadOnlyAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Pages follow each other by id, because both counting and skipping rows slow down as the journal grows."""
        self.require_view(request)
        form = SearchForm(request.GET)
        rows = Search(**form.cleaned_data).newest(PAGE_SIZE + 1) if form.is_valid() else []
        return self.page(
            request,
            "journal",
            title="Journal",
            form=form,
            rows=[summarize(row) for row in rows[:PAGE_SIZE]],
            older=rows[PAGE_SIZE - 1].id if len(rows) > PAGE_SIZE else None,
        )

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        row = self.viewable(request, object_id)
        if "download" in request.GET:
            return _download(row, request.GET["download"])
        versions = FlowVersion.objects.filter(flow__tenant__slug=row.tenant, flow__name=row.flow)
        version, described = versions.filter(number=row.version).first(), describe(row)
        for error in filter(None, [described["error"], described["fault_error"], *described["swallowed_errors"]]):
            error["in_this_flow"] = version and _has_step(version, error["step"], error["line"])
        return self.page(
            request,
            "delivery",
            title=f"Delivery {row.id}",
            original=row,
            row=described,
            version_id=version.pk if version else None,
            started_by_it=Delivery.objects.filter(parent=row.id).values("id", "flow", "outcome")[:PAGE_SIZE],
        )


def _has_step(version: FlowVersion, name: str | None, line: int | None) -> bool:
    """A step of a library or of a called flow has its line in that other file."""
    document = parse_document(version.source)
    return any((step.name.text, document.source.line_of(step.start)) == (name, line) for step in document.steps())


def _download(row: Delivery, name: str) -> HttpResponse:
    record = record_of(row)
    parts = {"received": record.received, "answer": record.answer}
    for number, call in enumerate(record.calls, start=1):
        parts |= {f"sent-{number}": call.sent, f"answered-{number}": call.answered}
    if (part := parts.get(name)) is None:
        raise Http404
    return download(part.body, f"{row.id}-{name}.bin")
