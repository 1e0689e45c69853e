"""The pages of flows and of their versions."""

import posixpath
from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from connectors.connections.stored import load_connections, unmet
from flows.admin.base import ReadOnlyAdmin, download
from flows.admin.publication import PublicationForm, annotated
from flows.delivery.versions import BrokenVersion, load_program, stored_file
from flows.journal.description import summarize
from flows.journal.search import Search
from flows.language.catalog.lookup import PINS
from flows.models.flow import Flow, FlowVersion
from flows.publishing.batch import rendered_findings
from flows.publishing.gate import Publisher, Refused, publish
from flows.publishing.notices import stale_pins
from flows.publishing.storage import Outcome

RECENT_DELIVERIES = 10


class FlowAdmin(ReadOnlyAdmin):
    list_display = ("name", "tenant", "live_version", "published", "author")
    list_filter = ("tenant",)
    search_fields = ("name",)
    ordering = ("tenant__slug", "name")
    list_before_template = "flows/flows_before.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Flow]:
        return super().get_queryset(request).select_related("tenant", "live").defer("live__source")

    @admin.display(description="live")
    def live_version(self, flow: Flow) -> str:
        return f"v{flow.live.number}" if flow.live else "unpublished"

    @admin.display(ordering="live__created")
    def published(self, flow: Flow) -> str | None:
        return f"{flow.live.created:%Y-%m-%d %H:%M} UTC" if flow.live else None

    def author(self, flow: Flow) -> str | None:
        return flow.live.author if flow.live else None

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_view_permission(request)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        edited = request.GET.get("from", "")
        editing = get_object_or_404(FlowVersion, pk=edited) if edited.isdecimal() else None
        form = PublicationForm(request, editing)
        refusal = None
        if form.is_valid():
            try:
                return _announce(request, publish(form.flow_files(), Publisher(request.user.get_username())))
            except Refused as error:
                refusal = error
        files = annotated(refusal.candidates) if refusal else []
        return self.page(request, "publish", opts=None, title="Publish flows", form=form, refusal=refusal, files=files)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        flow = self.viewable(request, object_id)
        try:
            program, broken = load_program(flow.live_id) if flow.live_id else None, None
        except BrokenVersion as error:
            program, broken = None, str(error)
        if program and program.connections:
            broken = unmet(flow.tenant.slug, program.connections, *load_connections({}))
        base_url = settings.FAREND_PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
        return self.page(
            request,
            "flow",
            title=str(flow),
            original=flow,
            program=program,
            broken=broken,
            address=f"{base_url}/in/{flow}",
            versions=flow.versions.defer("source").order_by("-number"),
            rows=[summarize(row) for row in Search(flow.tenant.slug, flow.name).newest(RECENT_DELIVERIES)],
        )


def _announce(request: HttpRequest, outcomes: list[Outcome]) -> HttpResponse:
    for outcome in outcomes:
        messages.success(request, str(outcome))
    for line in (*rendered_findings(outcome.candidate for outcome in outcomes), *stale_pins(outcomes)):
        messages.warning(request, line)
    if len(outcomes) == 1:
        return redirect("admin:flows_flow_change", outcomes[0].version.flow_id)
    return redirect("admin:flows_flow_changelist")


class VersionAdmin(ReadOnlyAdmin):
    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Versions are reached from their flow.

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:flows_flow_changelist")

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        version = self.viewable(request, object_id)
        files = dict(version.files.order_by("name").values_list("name", Length("content")))
        pins = [" ".join(name.split("/")[1:3]) for name in files if name.startswith(f"{PINS}/")]
        files = {name: size for name, size in files.items() if not name.startswith(PINS)}
        if name := request.GET.get("download"):
            if name not in files:
                raise Http404
            return download(stored_file(version, name) or b"", posixpath.basename(name))
        lines = version.source.removesuffix("\n").split("\n")
        return self.page(
            request, "version", title=str(version), original=version, files=files.items(), pins=pins, lines=lines
        )
