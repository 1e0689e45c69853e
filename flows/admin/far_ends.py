"""The systems that flows call, those in trouble first."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.views.decorators.http import require_POST

from flows.admin.base import BySlugAdmin, slugs_of
from flows.admin.filters import FarEndFilter
from flows.delivery.queue import far_ends
from tenants.models import Role

MOST_SHOWN = 200
_LIST = "admin:flows_farend_changelist"


class FarEndAdmin(BySlugAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.route("<object_id>/try/", "try", require_POST(self.try_view)), *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view(request)
        form, found, operated = FarEndFilter(request), [], slugs_of(request, Role.OPERATOR)
        if form.is_valid():
            wanted = {name: value for name, value in form.cleaned_data.items() if value}
            found = list(far_ends.troubled_first(self.get_queryset(request).filter(**wanted))[: MOST_SHOWN + 1])
        shown = found[:MOST_SHOWN]
        return self.page(
            request,
            "far_ends",
            opts=None,
            title="Far ends",
            form=form,
            rows=[
                (described, row.outage is not None and (operated is None or row.tenant in operated))
                for row, described in zip(shown, far_ends.describe_all(shown), strict=True)
            ],
            more=len(found) > MOST_SHOWN,
        )

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return redirect(f"{reverse(_LIST)}?tenant={self.viewable(request, object_id).tenant}")

    def try_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if far_ends.try_now(self.viewable(request, object_id, Role.OPERATOR)):
            messages.success(request, "It is being tried now. If it works, its messages follow within seconds.")
        else:
            messages.info(request, "It is up, and holds nothing back.")
        return redirect(_LIST)
