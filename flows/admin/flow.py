"""The list of flows, the page of one, and what its buttons do."""

import asyncio
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.views.decorators.http import require_POST

from flows.admin import addresses
from flows.admin.base import ReadOnlyAdmin, base_url, publisher_of
from flows.admin.publication import publication_page
from flows.admin.samples import SampleForm, example_for
from flows.checking.batch import Refused, rendered_findings
from flows.delivery.incoming import Incoming
from flows.delivery.queue.control import set_paused
from flows.delivery.queue.dead_letters import dead_letters
from flows.delivery.runtime.canary import figures
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.runtime.stored import runnable
from flows.delivery.runtime.versions import BrokenVersion
from flows.doors import by_hand
from flows.journal.description import with_errors
from flows.journal.search import Search
from flows.models.flow import Flow
from flows.publishing import moves
from tenants import audit
from tenants.models import Role
from tenants.pages import TenantFilter

RECENT_DELIVERIES = 10
_PAGE = "admin:flows_flow_change"


class FlowAdmin(ReadOnlyAdmin):
    list_display = ("name", "tenant", "live_version", "published", "author")
    list_filter = (("tenant", TenantFilter),)
    search_fields = ("name",)
    ordering = ("tenant__slug", "name")
    list_before_template = "flows/flows_before.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Flow]:
        rows = super().get_queryset(request).select_related("tenant", "live", "canary")
        return rows.defer("live__source", "canary__source")

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<object_id>/move/", "move", require_POST(self.move_view)),
            self.route("<object_id>/pause/", "pause", require_POST(self.pause_view)),
            self.route("<object_id>/run/", "run", require_POST(self.run_view)),
            self.route("<object_id>/send/", "send", self.send_view),
            *super().get_urls(),
        ]

    @admin.display(description="live")
    def live_version(self, flow: Flow) -> str:
        canary = f", and v{flow.canary.number} for {flow.canary_percent}%" if flow.canary else ""
        return (f"v{flow.live.number}{canary}" if flow.live else "unpublished") + ", paused" * flow.paused

    @admin.display(ordering="live__created")
    def published(self, flow: Flow) -> str | None:
        return f"{flow.live.created:%Y-%m-%d %H:%M} UTC" if flow.live else None

    def author(self, flow: Flow) -> str | None:
        return flow.live.author if flow.live else None

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.holds(request, Role.PUBLISHER)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        return publication_page(self, request)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        flow = self.viewable(request, object_id)
        shown: dict[str, Any] = {}
        try:
            program = runnable(flow).program if flow.live else None
        except BrokenVersion as error:
            program, shown["broken"] = None, str(error)
        if program and not program.library:
            shown["doors"] = list(addresses.doors(program, base_url(request)))
            shown["curl"] = addresses.curl_line(program, base_url(request))
            shown["schedules"] = [(line, addresses.next_runs(program, line)) for line in program.schedules]
        return self.page(
            request,
            "flow",
            title=str(flow),
            original=flow,
            program=program,
            figures=figures(flow),
            seen=_references(flow),
            versions=flow.versions.defer("source").order_by("-number"),
            rows=with_errors(Search(flow.tenant.slug, flow.name).newest(RECENT_DELIVERIES)),
            dead=dead_letters().filter(tenant=flow.tenant.slug, flow=flow.name).count(),
            may_operate=self.holds(request, Role.OPERATOR, flow),
            may_publish=self.holds(request, Role.PUBLISHER, flow),
            **shown,
        )

    def move_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        flow = self.viewable(request, object_id, Role.PUBLISHER)
        try:
            _check_unmoved(request, flow)
            messages.success(request, _move(request, flow))
        except moves.CannotMove as error:
            messages.error(request, f"Nothing was changed: {error}.")
        except Refused as refusal:
            for line in rendered_findings(refusal.candidates):
                messages.error(request, f"Nothing was changed: {line}")
        return redirect(_PAGE, flow.pk)

    def pause_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        flow = self.viewable(request, object_id, Role.OPERATOR)
        if (paused := request.POST.get("paused")) not in ("yes", "no"):
            raise BadRequest("`paused` is yes or no.")
        set_paused(flow, paused == "yes")
        messages.success(request, f"{flow} is {'paused' if paused == 'yes' else 'resumed'}.")
        if request.POST.get("back") == "queue":
            return redirect(f"{reverse('admin:flows_queuedmessage_changelist')}?tenant={flow.tenant}&flow={flow.name}")
        return redirect(_PAGE, flow.pk)

    def run_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        flow = self.viewable(request, object_id, Role.OPERATOR)
        try:
            _check_unmoved(request, flow)
            ready = _open(flow)
        except (BrokenVersion, moves.CannotMove) as error:
            messages.error(request, f"Nothing was run: {error}.")
            return redirect(_PAGE, flow.pk)
        lines = {str(index): line for index, line in enumerate(ready.program.schedules)}
        if (line := lines.get(request.POST.get("line", ""))) is None:
            raise BadRequest("The schedule has no such line.")
        if by_hand.run_now(ready, line):
            messages.success(request, "A run is queued. It shows under recent deliveries when it has ended.")
        else:
            messages.error(request, "Nothing was run: the last run is still going.")
        return redirect(_PAGE, flow.pk)

    def send_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        flow = self.viewable(request, object_id, Role.OPERATOR)
        try:
            program = _open(flow).program
        except BrokenVersion as error:
            messages.error(request, f"No message can be sent: {error}.")
            return redirect(_PAGE, flow.pk)
        form = SampleForm(request.POST if request.method == "POST" else None, initial=example_for(program))
        if sample := form.sample(program):
            path = f"/in/{flow}{form.cleaned_data['target'].partition('?')[0]}"
            incoming = Incoming("admin", sample.content_type, sample.body, sample.headers, program.methods[0], path)
            incoming.query, incoming.params = sample.query, dict(sample.params)
            audit.record(flow.tenant, "flow.tested", str(flow), "a test message", flow.name)
            node = request.META["asgi.scope"]["farend.node"]
            answer = asyncio.run_coroutine_threadsafe(by_hand.send(node, str(flow), incoming), node.loop).result()
            if answer.outcome == "replayed":
                messages.warning(request, "Its dedup key was known, so nothing was sent. This is the first delivery.")
            if answer.delivery:
                return redirect("admin:flows_delivery_change", answer.delivery)
            form.add_error(None, f"{answer.status}: {answer.body.decode(errors='replace')}")
        return self.page(request, "send", title=f"Send a test message to {flow}", original=flow, form=form)


def _references(flow: Flow) -> str:
    return f"{flow.live_id}-{flow.canary_id}"


def _check_unmoved(request: HttpRequest, flow: Flow) -> None:
    """A second click on "Roll back", or one on an old page, must not go back a further version."""
    if request.POST.get("seen") != _references(flow):
        raise moves.CannotMove("the flow has changed since you opened the page")


def _open(flow: Flow) -> ReadyFlow:
    if not flow.tenant.enabled:
        raise BrokenVersion("the tenant is disabled")
    ready = runnable(flow)
    if ready.program.library:
        raise BrokenVersion("this is a library, which only other flows use")
    return ready


def _move(request: HttpRequest, flow: Flow) -> str:
    move, publisher = request.POST.get("move", ""), publisher_of(request)
    if move == "unpublish":
        moves.unpublish(flow)
        return f"Unpublished {flow}."
    if move == "promote":
        return f"Promoted {moves.promote(flow, publisher)}."
    if move == "rollback":
        return f"Back on {moves.rollback(flow, publisher)}."
    if move.isdecimal() and len(move) < 10:
        return f"Now on {moves.rollback(flow, publisher, int(move))}."
    raise BadRequest("A move is promote, rollback, unpublish or the number of a version.")
