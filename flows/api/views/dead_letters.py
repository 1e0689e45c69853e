from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint, one
from flows.api.paging import page
from flows.api.problems import Problem, not_found
from flows.api.schema import operation
from flows.delivery.queue import dead_letters
from flows.models import Message
from tenants.models import Key


class OfDeadLetters(Endpoint):
    needs = (Key.Ability.OPERATE,)

    def letters(self) -> QuerySet[Message]:
        return self.visible(dead_letters.dead_letters().filter(tenant=self.tenant.slug))

    def letter(self) -> Message:
        return one(self.letters().filter(id=self.kwargs["id"]), "dead letter")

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
        filters = {name: self.query[name] for name in ("flow", "outcome") if self.query.get(name)}
        return page(self, self.letters().filter(**filters), ["given_up", "seq"], dead_letters.describe)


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
