"""The catalog, to read. Entries come from `farend connector add`, from directories and from installed code."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from flows.admin.base import ReadOnlyAdmin, slugs_of
from flows.language.catalog.data import DataSpec
from flows.language.catalog.model import Manifest
from flows.message import json


class CatalogAdmin(ReadOnlyAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        from connectors.catalog.listing import listed  # only this page needs it

        self.require_view(request)
        slugs = slugs_of(request)
        rows = [(each, each.summary()) for each in listed() if slugs is None or each.tenant in (None, *slugs)]
        if "name" not in request.GET:
            return self.page(request, "catalog", title="Catalog", rows=[summary for _, summary in rows])
        for each, summary in rows:
            if each.entry and all(request.GET.get(key, "") == (summary[key] or "") for key in _IDENTITY):
                content = each.entry.content
                members = _members(content) if isinstance(content, Manifest) else []
                return self.page(request, "entry", title=str(each.entry), row=summary, it=content, members=members)
        raise Http404

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        raise Http404  # Not every entry has a row, so the list's own address serves them all.


_IDENTITY = ("name", "version", "tenant")


def _members(manifest: Manifest) -> list[dict[str, Any]]:
    return [
        {"kind": kind, "spec": spec, "sides": [("Input", _fields(spec.input)), ("Output", _fields(spec.output))]}
        for kind, specs in (("action", manifest.actions.values()), ("trigger", manifest.triggers.values()))
        for spec in specs
    ]


def _fields(data: DataSpec) -> list[tuple[str, str, str]]:
    """Each field's name, type and notes."""
    rows = []
    for name, schema in data.fields.items():
        notes = ["required"] * (name in data.required)
        notes += [mark.replace("_", "-") for mark in ("sensitive", "connection_defined") if schema.get(mark)]
        notes += [f"{key} {json.encode(schema[key]).decode()}" for key in ("enum", "default") if key in schema]
        rows.append((name, _type(schema), ", ".join(notes)))
    return rows or ([("(all of it)", _type(data.top), "")] if data.top.get("type", "object") != "object" else [])


def _type(schema: dict[str, Any]) -> str:
    named = schema.get("type", "any")
    return " or ".join(named) if isinstance(named, list) else named
