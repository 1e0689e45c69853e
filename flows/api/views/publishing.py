import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint
from flows.api.problems import Problem
from flows.api.schema import operation
from flows.api.views.flows import describe_flow
from flows.checking.batch import Candidate, Refused
from flows.checking.checks import Publisher
from flows.checking.sources import FlowFile
from flows.language.folder import within_limit
from flows.publishing import moves
from flows.publishing.notices import stale_pins
from flows.publishing.publish import publish
from flows.publishing.remote import MOST_BYTES
from flows.testing.compare import compare
from flows.testing.dry_run import Sample, dry_run
from tenants.models import Key


class AtTheGate(Endpoint):
    needs: tuple[str, ...] = (Key.Ability.PUBLISH,)

    @property
    def publisher(self) -> Publisher:
        return Publisher(str(self.key), [self.tenant.slug], self.key.flows or None)

    def handle_exception(self, exc: Exception) -> HttpResponse:
        if isinstance(exc, Refused):
            exc = Problem(422, "refused", f"The checks found {exc}.", findings=_findings(exc.candidates))
        elif isinstance(exc, moves.CannotMove):
            exc = Problem(409, "conflict", str(exc))
        return super().handle_exception(exc)


class Publish(AtTheGate):
    most_bytes = MOST_BYTES

    @operation("publish", "Check flows and make them live, all or none", outputs.Published, inputs.Publication)
    def post(self, request: Request, **names: str) -> Response:
        given = self.body(inputs.Publication)
        outcomes = publish(_flow_files(given), self.publisher, given.get("canary"))
        flows = [
            {
                "flow": outcome.candidate.key[1],
                "version": outcome.version.number,
                "new": outcome.new,
                "canary": outcome.canary,
                "summary": str(outcome),
            }
            for outcome in outcomes
        ]
        notes = [] if self.key.flows else list(stale_pins(outcomes))
        return Response({"flows": flows, "findings": _findings(each.candidate for each in outcomes), "notes": notes})


class DryRun(AtTheGate):
    # A run can show stored values and a correlation's state.
    needs = (Key.Ability.PUBLISH, Key.Ability.READ)
    most_bytes = MOST_BYTES

    @operation("dry_run", "What each far end would be sent for one message", outputs.DeliveryInFull, inputs.DryRun)
    def post(self, request: Request, **names: str) -> Response:
        given = self.body(inputs.DryRun)
        sample = Sample(
            body=given["body"]["content"] if "body" in given else b"",
            headers=list(given.get("headers", {}).items()),
            **{name: given[name] for name in ("content_type", "query", "params", "assigns") if name in given},
        )
        return Response(dry_run(_flow_files(given), self.publisher, sample, given["live_reads"]))


class Compare(AtTheGate):
    needs = (Key.Ability.PUBLISH, Key.Ability.READ)
    most_bytes = MOST_BYTES

    @operation("compare", "How recent deliveries would differ with a candidate", outputs.Comparison, inputs.Comparing)
    def post(self, request: Request, **names: str) -> Response:
        given = self.body(inputs.Comparing)
        return Response(asdict(compare(_flow_files(given), self.publisher, given["last"])))


class Promote(AtTheGate):
    @operation("promote", "Make the canary live", outputs.Flow)
    def post(self, request: Request, **names: str) -> Response:
        self.body(inputs.Strict)
        moves.promote(self.flow(), self.publisher)
        return Response(describe_flow(self.flow()))


class Rollback(AtTheGate):
    @operation("rollback", "Withdraw the canary, or else go back to an earlier version", outputs.Flow, inputs.Rollback)
    def post(self, request: Request, **names: str) -> Response:
        moves.rollback(self.flow(), self.publisher, self.body(inputs.Rollback).get("to"))
        return Response(describe_flow(self.flow()))


class Unpublish(AtTheGate):
    @operation("unpublish", "Close the flow's doors", outputs.Flow)
    def post(self, request: Request, **names: str) -> Response:
        self.body(inputs.Strict)
        moves.unpublish(self.flow())
        return Response(describe_flow(self.flow()))


def _flow_files(upload: Mapping[str, Any]) -> list[FlowFile]:
    def read_beside(flow: str, name: str) -> bytes | None:
        content = upload.get("files", {}).get(posixpath.normpath(posixpath.join(posixpath.dirname(flow), name)))
        return None if content is None else within_limit(name, content)

    return [FlowFile(flow["name"], flow["content"], partial(read_beside, flow["name"])) for flow in upload["flows"]]


def _findings(candidates: Iterable[Candidate]) -> list[dict[str, Any]]:
    return [{"file": each.file.label, **asdict(finding)} for each in candidates for finding in sorted(each.findings)]
