from dataclasses import asdict
from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint, one
from flows.api.paging import page
from flows.api.schema import operation
from flows.delivery.runtime.canary import figures
from flows.language.catalog.lookup import PINS
from flows.models import Flow


def describe_flow(flow: Flow) -> dict[str, Any]:
    return {
        "name": flow.name,
        "live": flow.live and flow.live.number,
        "canary": flow.canary and flow.canary.number,
        "canary_percent": flow.canary and flow.canary_percent,
        "canary_note": flow.canary_note,
        "paused": flow.paused,
    }


class Flows(Endpoint):
    query_form = inputs.Paged

    @operation("list_flows", "The flows, by name", outputs.page_of(outputs.Flow))
    def get(self, request: Request, **names: str) -> Response:
        return page(self, self.flows(), ["name"], describe_flow)


class OneFlow(Endpoint):
    @operation("show_flow", "A flow, with its canary's figures", outputs.FlowInFull)
    def get(self, request: Request, **names: str) -> Response:
        flow = self.flow()
        return Response(describe_flow(flow) | {"figures": [asdict(each) for each in figures(flow) or ()]})


class Versions(Endpoint):
    query_form = inputs.Paged

    @operation("list_versions", "A flow's versions, newest first", outputs.page_of(outputs.Version))
    def get(self, request: Request, **names: str) -> Response:
        return page(self, self.flow().versions.defer("source"), ["-number"], lambda version: version.describe())


class OneVersion(Endpoint):
    @operation("show_version", "A version, with its source and the names of its files", outputs.VersionInFull)
    def get(self, request: Request, number: int, **names: str) -> Response:
        version = one(self.flow().versions.filter(number=number), "version")
        files = version.files.exclude(name__startswith=PINS).order_by("name").values_list("name", flat=True)
        return Response(version.describe() | {"source": version.source, "files": list(files)})
