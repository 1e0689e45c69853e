"""The page on which a version is edited, as a diagram and as text, and then published."""

from functools import partial
from typing import Any

import msgspec
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse

from flows.admin.base import ReadOnlyAdmin, publisher_of
from flows.admin.publication import announce
from flows.delivery.versions import StoredWorkspace, stored_file
from flows.editor.api import answer, describe_finding
from flows.editor.splices import EditorText, Json
from flows.language.catalog.lookup import Catalog
from flows.models.flow import Flow, FlowVersion
from flows.publishing.gate import Refused, publish
from flows.publishing.sources import SUFFIX, FlowFile
from tenants.access import visible_tenants
from tenants.models import Role


class Posted(msgspec.Struct):
    """A `request` of the editor; or else an order to publish, knowing that the version `over` is live."""

    text: str
    request: Any = None
    publish: bool = False
    over: int | None = None


class LiveWorkspace(StoredWorkspace):
    """The files of a version, beside what a publication would find today. The text cannot choose the tenant."""

    @property
    def catalog(self) -> Catalog:
        from connectors.catalog.installed import catalog_for  # few pages need it

        return catalog_for(self.root.flow.tenant.slug)

    def find_flow(self, name: str) -> tuple[str, StoredWorkspace] | None:
        flow = Flow.objects.filter(tenant_id=self.root.flow.tenant_id, name=name).select_related("live").first()
        return (flow.live.source, LiveWorkspace(flow.live, self.root)) if flow and flow.live else None


def edit_page(admin: ReadOnlyAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    version = admin.viewable(request, object_id, Role.PUBLISHER)
    if request.method != "POST":
        opened = {"text": version.source, "live": version.flow.live_id}
        return admin.page(request, "edit", title=f"Edit {version}", original=version, opened=opened)
    try:
        posted = msgspec.json.decode(request.body, type=Posted)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadRequest(str(error)) from error
    if posted.publish:
        return JsonResponse(_publish(request, version, posted))
    return JsonResponse(answer(posted.text, LiveWorkspace(version, version), posted.request))


def _publish(request: HttpRequest, version: FlowVersion, posted: Posted) -> Json:
    file = FlowFile(f"{version.flow.name}{SUFFIX}", posted.text, partial(stored_file, version))
    if (flow := _flow_of(request, file)) and (moved := _moved(flow, version, posted.over)):
        return {"moved": moved}
    try:
        return {"location": announce(request, publish([file], publisher_of(request)))["Location"]}
    except Refused as refusal:
        text = EditorText(posted.text)
        return {"findings": [describe_finding(finding, text) for finding in sorted(refusal.candidates[0].findings)]}


def _flow_of(request: HttpRequest, file: FlowFile) -> Flow | None:
    if file.identity is None:
        return None
    flows = Flow.objects.filter(tenant__in=visible_tenants(request.user, Role.PUBLISHER))
    return flows.filter(tenant__slug=file.identity.tenant, name=file.identity.name).first()


def _moved(flow: Flow, edited: FlowVersion, known: int | None) -> Json | None:
    """Says so if publishing would undo what someone else has done, or replace another flow."""
    live, is_same_flow = flow.live, flow.pk == edited.flow_id
    if flow.live_id == known or not (live or is_same_flow):
        return None
    if live is None:
        return {"live": None, "message": f"{flow} has been unpublished since you opened this page."}
    news = "has gone live since you opened this page" if is_same_flow else "is another flow, and is live"
    return {
        "live": live.pk,
        "message": f"{live}, by {live.author}, {news}. Publishing replaces it.",
        "url": reverse("admin:flows_flowversion_change", args=[live.pk]),
    }
