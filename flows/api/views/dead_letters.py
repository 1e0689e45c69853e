from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint, one
from flows.api.paging import page
from flows.api.problems import Problem, not_found
from flows.api.schema import operation
from flows.delivery import bulk
from flows.delivery.queue import dead_letters, groups
from flows.journal.parked import parked_csv
from flows.models import Message
from tenants.models import Key


class OfDeadLetters(Endpoint):
    needs = (Key.Ability.OPERATE,)

    def letters(self) -> QuerySet[Message]:
        return self.visible(dead_letters.dead_letters().filter(tenant=self.tenant.slug))

    def letter(self) -> Message:
        return one(self.letters().filter(id=self.kwargs["id"]), "dead letter")

    def matching(self, terms: dict[str, Any]) -> QuerySet[Message]:
        letters = self.letters().filter(id__in=terms["ids"]) if "ids" in terms else self.letters()
        return groups.matching(letters.filter(flow=terms["flow"]) if terms.get("flow") else letters, terms)

    def decide_group(self, action: str, terms: dict[str, Any]) -> Response:
        letters, steps = self.matching(terms), _steps(terms)
        total = letters.count()
        if action == "retry" and "ids" not in terms:
            letters = groups.to_retry(letters, terms)
        plan = groups.plan(letters, action, steps)
        if terms.get("confirm", 0) != (count := len(plan.seen)):
            raise Problem(409, "unconfirmed", f'{plan.consequence} To go on, add "confirm": {count}.', count=count)
        changed = sum(bulk.carry_out(plan, steps))
        return Response({"changed": changed, "left": max(total - changed, 0)})

    def decide(self, action: Callable[[list[str]], int]) -> Response:
        try:
            if not action([self.letter().id]):
                raise not_found("dead letter")
        except dead_letters.DeadLetterError as error:
            raise Problem(409, "conflict", str(error)) from error
        return Response(status=204)


class DeadLetters(OfDeadLetters):
    query_form = inputs.DeadLetterQuery

    @operation("list_dead_letters", "The dead letters, oldest first", outputs.page_of(outputs.DeadLetter))
    def get(self, request: Request, **names: str) -> Response:
        return page(self, self.matching(self.query), ["given_up", "seq"], dead_letters.describe)


class Export(OfDeadLetters):
    query_form = inputs.DeadLetterFilter

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # A caller may ask for text/csv.

    @operation("export_parked", "The writes of parked messages as CSV, masked", str, media_type="text/csv")
    def get(self, request: Request, **names: str) -> StreamingHttpResponse:
        return StreamingHttpResponse(parked_csv(self.matching(self.query)), content_type="text/csv; charset=utf-8")


class RetryGroup(OfDeadLetters):
    @operation("retry_dead_letters", "Queue many again", outputs.Counts, inputs.DecidingGroup)
    def post(self, request: Request, **names: str) -> Response:
        return self.decide_group("retry", self.body(inputs.DecidingGroup))


class ResolveGroup(OfDeadLetters):
    @operation("resolve_dead_letters", "Say that many parked writes arrived", outputs.Counts, inputs.DecidingGroup)
    def post(self, request: Request, **names: str) -> Response:
        return self.decide_group("resolve", self.body(inputs.DecidingGroup))


class DiscardGroup(OfDeadLetters):
    @operation("discard_dead_letters", "Forget many", outputs.Counts, inputs.DeadLetterGroup)
    def post(self, request: Request, **names: str) -> Response:
        return self.decide_group("discard", self.body(inputs.DeadLetterGroup))


class OneDeadLetter(OfDeadLetters):
    @operation("show_dead_letter", "One dead letter", outputs.DeadLetter)
    def get(self, request: Request, **names: str) -> Response:
        return Response(dead_letters.describe(self.letter()))


class Retry(OfDeadLetters):
    @operation(
        "retry_dead_letter", "Queue it again on the live version; a parked write is sent again", takes=inputs.Deciding
    )
    def post(self, request: Request, **names: str) -> Response:
        return self.decide(partial(dead_letters.retry, steps=_steps(self.body(inputs.Deciding))))


class Resolve(OfDeadLetters):
    @operation(
        "resolve_dead_letter",
        "Say that its parked write arrived; the flow goes on after that step",
        takes=inputs.Resolution,
    )
    def post(self, request: Request, **names: str) -> Response:
        body = self.body(inputs.Resolution)
        if (reply := body.get("reply")) is None:
            return self.decide(partial(dead_letters.resolve, steps=_steps(body)))
        headers, step = list(reply.get("headers", {}).items()), reply.get("step") or body.get("step", "")
        given = dead_letters.Given(reply["content"], reply["content_type"], reply["status"], headers, step)
        return self.decide(partial(dead_letters.resolve_with, given))


class Discard(OfDeadLetters):
    @operation("discard_dead_letter", "Forget it; its journal rows stay")
    def post(self, request: Request, **names: str) -> Response:
        self.body(inputs.Strict)
        return self.decide(dead_letters.discard)


def _steps(body: dict[str, Any]) -> dead_letters.Steps:
    return (body["step"],) if body.get("step") else ()
