"""What the pages share."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.http import content_disposition_header

from tenants.admin import SuperuserAdmin


class ReadOnlyAdmin(SuperuserAdmin):
    """Superusers may look; nobody edits or deletes."""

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

    def viewable(self, request: HttpRequest, object_id: str) -> Any:
        self.require_view(request)
        found = self.get_object(request, object_id) if object_id.isprintable() else None
        if found is None:
            raise Http404
        return found

    def page(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        shared = {**self.admin_site.each_context(request), "opts": self.opts}
        return TemplateResponse(request, f"flows/{template}.html", shared | context)


def download(content: bytes, name: str) -> HttpResponse:
    """Exact bytes, which the browser saves and never renders."""
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    return HttpResponse(content, content_type="application/octet-stream", headers=headers)
