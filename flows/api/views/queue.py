from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response

from flows.api import inputs, outputs
from flows.api.base import Endpoint
from flows.api.paging import page_from
from flows.api.problems import Problem, not_found
from flows.api.schema import operation
from flows.api.views.flows import describe_flow
from flows.delivery.queue import control, waiting
from flows.delivery.queue.waiting import Waiting
from flows.models import Message
from tenants.models import Key

Action = Callable[[Iterable[Waiting]], control.Counts]


class OfTheQueue(Endpoint):
    needs = (Key.Ability.OPERATE,)

    def ours(self, messages: QuerySet[Message]) -> QuerySet[Message]:
        return self.visible(messages.filter(tenant=self.tenant.slug))

    def matching(self, terms: dict[str, Any], after: int = 0) -> Iterable[Waiting]:
        conditions = {name: terms[name] for name in ("flow", "state") if terms.get(name)}
        messages = waiting.named(terms["ids"]) if "ids" in terms else waiting.queued(tenant=self.tenant.slug)
        return waiting.explained(self.ours(messages).filter(seq__gt=after, **conditions), terms.get("reason", ""))

    def act_on_many(self, action: Action) -> Response:
        return Response(action(self.matching(self.body(inputs.QueueChoice)))._asdict())

    def act_on_one(self, action: Action) -> Response:
        self.body(inputs.Strict)
        if not (found := list(self.matching({"ids": [self.kwargs["id"]]}))):
            raise not_found("queued message")
        if not action(found).changed:
            now = next(iter(self.matching({"ids": [self.kwargs["id"]]})), None)
            raise Problem(409, "conflict", f"Nothing was changed: {now.reason if now else 'it has just ended'}.")
        return Response(status=204)

    def set_paused(self, paused: bool) -> Response:
        self.body(inputs.Strict)
        control.set_paused(self.flow(), paused)
        return Response(describe_flow(self.flow()))


class Queue(OfTheQueue):
    query_form = inputs.QueueQuery

    @operation("list_queue", "The queued messages, oldest first", outputs.page_of(outputs.QueuedMessage))
    def get(self, request: Request, **names: str) -> Response:
        [after] = self.query.get("cursor", [0])
        found = list(islice(self.matching(self.query, after), self.query["limit"] + 1))
        return page_from(self, found, ["seq"], Waiting.describe)


class RetryNow(OfTheQueue):
    @operation("retry_messages_now", "Try them now, whatever their backoff", outputs.Counts, inputs.QueueChoice)
    def post(self, request: Request, **names: str) -> Response:
        return self.act_on_many(control.retry_now)


class Cancel(OfTheQueue):
    @operation("cancel_messages", "Cancel those that are not running", outputs.Counts, inputs.QueueChoice)
    def post(self, request: Request, **names: str) -> Response:
        return self.act_on_many(control.cancel)


class RetryOneNow(OfTheQueue):
    @operation("retry_message_now", "Try it now, whatever its backoff")
    def post(self, request: Request, **names: str) -> Response:
        return self.act_on_one(control.retry_now)


class CancelOne(OfTheQueue):
    @operation("cancel_message", "Take it out of the queue, unless it is running")
    def post(self, request: Request, **names: str) -> Response:
        return self.act_on_one(control.cancel)


class Pause(OfTheQueue):
    @operation("pause_flow", "Let its queue rest; it still accepts messages", outputs.Flow)
    def post(self, request: Request, **names: str) -> Response:
        return self.set_paused(True)


class Resume(OfTheQueue):
    @operation("resume_flow", "Let its queue go on", outputs.Flow)
    def post(self, request: Request, **names: str) -> Response:
        return self.set_paused(False)
