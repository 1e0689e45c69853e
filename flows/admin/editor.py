"""The page on which a version is edited, as a diagram and as text, and then published."""

from functools import partial
from typing import Any

import msgspec
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse

from flows.admin.base import ReadOnlyAdmin, publisher_of
from flows.admin.overwriting import Loss, Unconfirmed, require_known
from flows.admin.publication import announce
from flows.checking.batch import Refused
from flows.checking.sources import SUFFIX, FlowFile
from flows.delivery.runtime.versions import StoredWorkspace, stored_file
from flows.editor.api import answer, describe_finding
from flows.editor.splices import EditorText, Json
from flows.language.catalog.lookup import Catalog
from flows.models.flow import Flow, FlowVersion
from flows.publishing.publish import publish
from tenants.models import Role


class Posted(msgspec.Struct):
    """A `request` of the editor; or else an order to publish, which may replace the versions that are `known`."""

    text: str
    request: Any = None
    publish: bool = False
    known: list[int] = []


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
    publisher = publisher_of(request)
    guard = partial(require_known, [file], publisher, posted.known, edited=version.flow)
    try:
        return {"location": announce(request, publish([file], publisher, guard=guard))["Location"]}
    except Unconfirmed as question:
        return {"moved": {"losses": list(map(_describe, question.losses)), "known": question.known}}
    except Refused as refusal:
        text = EditorText(posted.text)
        return {"findings": [describe_finding(finding, text) for finding in sorted(refusal.candidates[0].findings)]}


def _describe(loss: Loss) -> Json:
    url = loss.version and reverse("admin:flows_flowversion_change", args=[loss.version.pk])
    return {"message": loss.message, "url": url}
