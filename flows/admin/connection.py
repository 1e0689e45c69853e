"""The pages of connections and of triggers."""

from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_POST

from connectors.catalog.installed import catalog_for, entry_for
from connectors.connections import stored
from connectors.connections.schemes import HTTP
from connectors.connections.values import Invalid
from connectors.models import Artifact, Connection
from flows.admin.base import BySlugAdmin, ReadOnlyAdmin, slugs_of
from flows.admin.connection_form import ChoiceOfConnector, ConnectionForm
from flows.checking.published import flows_needing
from flows.doors.triggers.report import trigger_rows
from flows.language.catalog.model import Entry
from tenants.access import visible_tenants
from tenants.models import Role
from tenants.pages import TenantFilter

_PENDING = "oauth_consent"
_LIST, _CHANGE = "admin:connectors_connection_changelist", "admin:connectors_connection_change"


class ConnectionAdmin(ReadOnlyAdmin):
    view_role = Role.OWNER
    list_display = ("name", "connector", "tenant", "is_default", "auth", "state")
    list_filter = (("tenant", TenantFilter), "connector")
    search_fields = ("name", "connector")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Connection]:
        return super().get_queryset(request).select_related("tenant", "grant")

    @admin.display(description="default")
    def is_default(self, row: Connection) -> str:
        return "yes" if row.default else "no"

    @admin.display(description="state")
    def state(self, row: Connection) -> str:
        return stored.trouble_of(row) or "ready"

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_view_permission(request, obj)

    has_change_permission = has_delete_permission = has_add_permission

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("oauth-callback/", guarded(self.callback_view), name="connectors_connection_callback"),
            path(
                "<object_id>/connect/", guarded(require_POST(self.connect_view)), name="connectors_connection_connect"
            ),
            *super().get_urls(),
        ]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        tenants = visible_tenants(request.user, Role.OWNER)
        added = Artifact.objects.filter(Q(tenant=None) | Q(tenant__in=tenants))
        names = {*catalog_for(None).namespaces(), *added.values_list("namespace", flat=True)}
        choice = ChoiceOfConnector(request.GET if "connector" in request.GET else None, tenants, sorted(names))
        if choice.is_valid():
            tenant, (connector, _, auth) = (
                choice.cleaned_data["tenant"],
                choice.cleaned_data["connector"].partition(":"),
            )
            try:
                entry = entry_for(tenant.slug, connector, None)
            except Invalid as error:
                choice.add_error("connector", error.message)
            else:
                auth = auth if connector == HTTP else entry.manifest.auth.type
                return self._edit(request, Connection(tenant=tenant, connector=connector, auth=auth), entry)
        return self.page(request, "connection_choice", title="Add a connection", form=choice)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        row = self.viewable(request, object_id)
        try:
            return self._edit(request, row, entry_for(row.tenant.slug, row.connector, row.major))
        except Invalid as error:
            return self.page(request, "connection", title=str(row), original=row, trouble=error)

    def _edit(self, request: HttpRequest, row: Connection, entry: Entry) -> HttpResponse:
        new = row.pk is None
        needed_by = [] if new else flows_needing(row)
        shown = {
            "title": f"A new {row.connector} connection for {row.tenant}" if new else str(row),
            "original": None if new else row,
            "trouble": "" if new else stored.trouble_of(row),
            "connects": not new and "authorize_url" in row.options and stored.grant_of(row) is not None,
            "callback": self._callback_url(request) if row.auth == "oauth2" else "",
        }
        form = ConnectionForm(request.POST if request.method == "POST" else None, row, entry, needed_by)
        if not form.is_valid():
            return self.page(request, "connection", form=form, entry=entry, needed_by=needed_by, **shown)
        form.editor.save()
        (self.log_addition if new else self.log_change)(request, row, "Saved.")
        messages.success(request, f"Saved {row}.")
        return redirect(_CHANGE, row.pk)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        row = self.viewable(request, object_id)
        if request.method != "POST":
            return self.page(
                request, "connection_removal", title=f"Remove {row}?", original=row, needed_by=flows_needing(row)
            )
        self.log_deletions(request, Connection.objects.filter(pk=row.pk))
        row.delete()
        messages.success(request, f"Removed {row}.")
        return redirect(_LIST)

    def connect_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        from connectors.connections import consent

        row = self.viewable(request, object_id)
        if "authorize_url" not in row.options or "client_id" not in stored.secret_names(row):
            messages.error(request, "Connecting needs a client id and an authorization URL.")
            return redirect(_CHANGE, row.pk)
        address, request.session[_PENDING] = consent.begin(row, self._callback_url(request))
        return redirect(address)

    def callback_view(self, request: HttpRequest) -> HttpResponse:
        from connectors.connections import consent

        self.require_view(request)
        if not consent.awaited(request.session.get(_PENDING), request.GET.get("state", "")):
            messages.error(request, "Not connected: this answer is not the one that was awaited. Press Connect again.")
            return redirect(_LIST)
        pending = request.session.pop(_PENDING)
        self.viewable(request, str(pending["connection"]))
        try:
            withheld = consent.finish(pending, request.GET)
        except consent.NotConnected as error:
            messages.error(request, f"Not connected: {error}.")
        else:
            messages.success(request, "Connected.")
            if withheld:
                messages.warning(request, f"The provider does not list these scopes as granted: {' '.join(withheld)}.")
        return redirect(_CHANGE, pending["connection"])

    def _callback_url(self, request: HttpRequest) -> str:
        path = reverse("admin:connectors_connection_callback")
        return settings.FAREND_PUBLIC_URL + path if settings.FAREND_PUBLIC_URL else request.build_absolute_uri(path)


class TriggerAdmin(BySlugAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view(request)
        slugs = slugs_of(request)
        rows = [row for row in trigger_rows() if slugs is None or row["tenant"] in slugs]
        return self.page(request, "triggers", title="Polls and subscriptions", rows=rows)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return redirect("admin:connectors_triggerstate_changelist")
