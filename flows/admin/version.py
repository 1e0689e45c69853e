"""The page of one version: its source, its files, and what it changed."""

import posixpath
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from django.db.models.functions import Length
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from flows.admin.base import ReadOnlyAdmin, download
from flows.admin.editor import edit_page
from flows.delivery.runtime.versions import stored_file
from flows.language.catalog.lookup import PINS
from flows.models.flow import FlowVersion
from tenants.models import Role

# Comparing can take the square of the length.
MOST_COMPARED_LINES = 5000


class VersionAdmin(ReadOnlyAdmin):
    tenant_path = "flow__tenant"

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<object_id>/edit/", "edit", partial(edit_page, self)), *super().get_urls()]

    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Versions are reached from their flow.

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:flows_flow_changelist")

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        version = self.viewable(request, object_id)
        files = dict(version.files.order_by("name").values_list("name", Length("content")))
        pins = _pins(files)
        files = {name: size for name, size in files.items() if not name.startswith(PINS)}
        if name := request.GET.get("download"):
            if name not in files:
                raise Http404
            return download(stored_file(version, name) or b"", posixpath.basename(name))
        others = version.flow.versions.exclude(pk=version.pk).order_by("-number")
        numbers = {str(number): number for number in others.values_list("number", flat=True)}
        other = others.filter(number=numbers.get(request.GET.get("against", ""), version.number - 1)).first()
        return self.page(
            request,
            "version",
            title=str(version),
            original=version,
            files=files.items(),
            pins=pins,
            lines=enumerate(version.source.removesuffix("\n").split("\n"), start=1),
            numbers=numbers.values(),
            other=other,
            changes=list(_changes(other, version)) if other else [],
            may_publish=self.holds(request, Role.PUBLISHER, version),
        )


def _changes(old: FlowVersion, new: FlowVersion) -> Iterator[tuple[str, list[list[tuple[str, int, str]]] | None]]:
    """For each file that differs, its hunks, or None if it is too long to compare."""
    before, after = _texts(old), _texts(new)
    for name in after | before:
        if before.get(name) != after.get(name):
            left, right = before.get(name, "").splitlines(), after.get(name, "").splitlines()
            yield name, list(_hunks(left, right)) if max(len(left), len(right)) <= MOST_COMPARED_LINES else None


def _texts(version: FlowVersion) -> dict[str, str]:
    files = dict(version.files.order_by("name").values_list("name", "content"))
    return {
        "The flow": version.source,
        "Included libraries": "\n".join(version.includes),
        "From the catalog": "\n".join(_pins(files)),
        **{name: bytes(files[name]).decode(errors="backslashreplace") for name in files if not name.startswith(PINS)},
    }


def _pins(names: Iterable[str]) -> list[str]:
    return [" ".join(name.split("/")[1:3]) for name in names if name.startswith(f"{PINS}/")]


def _hunks(left: list[str], right: list[str]) -> Iterator[list[tuple[str, int, str]]]:
    for group in SequenceMatcher(None, left, right).get_grouped_opcodes():
        hunk = []
        for change, old_start, old_end, new_start, new_end in group:
            if change != "equal":
                hunk += [("removed", index + 1, left[index]) for index in range(old_start, old_end)]
            kind = "same" if change == "equal" else "added"
            hunk += [(kind, index + 1, right[index]) for index in range(new_start, new_end)]
        yield hunk
