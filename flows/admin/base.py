"""What the pages share."""

from collections.abc import Callable, Iterator
from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.http import content_disposition_header

from flows.checking.checks import Publisher
from tenants.access import is_administrator, may, may_somewhere, visible_tenants
from tenants.models import Role, Tenant
from tenants.pages import TenantScopedAdmin

PAGE_SIZE = 50


class ReadOnlyAdmin(TenantScopedAdmin):
    """Members may look at their tenants' rows; nobody edits or deletes them through Django's own forms."""

    actions = None

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def require_view(self, request: HttpRequest) -> None:
        if not self.has_view_permission(request):
            raise PermissionDenied

    def viewable(self, request: HttpRequest, object_id: str, role: str = Role.VIEWER) -> Any:
        """Another tenant's row is not found. The user's own is refused if they lack the role."""
        self.require_view(request)
        found = self.get_object(request, object_id) if object_id.isprintable() else None
        if found is None:
            raise Http404
        if not self.holds(request, role, found):
            raise PermissionDenied
        return found

    def route(self, address: str, name: str, view: Callable[..., Any]) -> URLPattern:
        return path(address, self.admin_site.admin_view(view), name=f"flows_{self.opts.model_name}_{name}")

    def page(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        shared = {**self.admin_site.each_context(request), "opts": self.opts}
        return TemplateResponse(request, f"flows/{template}.html", shared | context)


class BySlugAdmin(ReadOnlyAdmin):
    """For the tables that name their tenant as text."""

    def narrow(self, request: HttpRequest, rows: QuerySet[Any], role: str) -> QuerySet[Any]:
        slugs = slugs_of(request, role)
        return rows if slugs is None else rows.filter(tenant__in=slugs)

    def holds(self, request: HttpRequest, role: str, row: Any = None) -> bool:
        if row is None or is_administrator(request.user):
            return may_somewhere(request.user, role)
        return may(request.user, Tenant.objects.get(slug=row.tenant), role)


def slugs_of(request: HttpRequest, role: str = Role.VIEWER) -> list[str] | None:
    """The tenants in which the user holds the role. None stands for all of them."""
    if is_administrator(request.user):
        return None
    return list(visible_tenants(request.user, role).values_list("slug", flat=True))


def publisher_of(request: HttpRequest) -> Publisher:
    return Publisher(request.user.get_username(), slugs_of(request, Role.PUBLISHER))


def base_url(request: HttpRequest) -> str:
    return settings.FAREND_PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")


def csv_download(text: Iterator[str], name: str) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(text, content_type="text/csv; charset=utf-8", headers=headers)


def download(content: bytes, name: str) -> HttpResponse:
    """Exact bytes, which the browser saves and never renders."""
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    return HttpResponse(content, content_type="application/octet-stream", headers=headers)


def number_in(text: str, kind: type[int] | type[float]) -> Any:
    try:
        return kind(text)
    except ValueError as error:
        raise BadRequest(f"Found {text!r}; expected a number.") from error
