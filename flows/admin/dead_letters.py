"""Dead letters: by cause, within a cause, and one at a time; and the progress of work on many."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.views.decorators.http import require_POST

from flows.admin import parked
from flows.admin.base import PAGE_SIZE, BySlugAdmin, number_in, slugs_of
from flows.admin.filters import FlowFilter
from flows.admin.reply import ReplyForm
from flows.delivery import bulk
from flows.delivery.queue import causes
from flows.delivery.queue.causes import Cause
from flows.delivery.queue.dead_letters import DeadLetterError, resolve_with
from flows.journal.description import decisions_on, describe
from flows.models import BulkJob, Delivery, Message
from flows.models.bulk import BulkAction
from flows.models.message import State
from tenants.models import Role

MOST_GROUPS = 100
_LIST = "admin:flows_deadletter_changelist"
_DECIDED = {
    "retry": "Queued again, on the live version.",
    "resolve": "The write stands, and the flow goes on after its step.",
    "reply": "The write stands, and the flow goes on with this reply.",
    "discard": "Discarded. Its journal rows stay.",
}


class DeadLetterAdmin(BySlugAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Message]:
        return super().get_queryset(request).filter(given_up__isnull=False).defer("payload", "answer")

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("cause/", "cause", self.cause_view),
            self.route("bulk/", "bulk", require_POST(self.bulk_view)),
            self.route("export/", "export", lambda request: parked.export(self, request, _cause_in(request.GET))),
            self.route("group/", "group", lambda request: parked.decide(self, request, _cause_in(request.GET))),
            self.route("<object_id>/decide/", "decide", require_POST(self.decide_view)),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view(request)
        form, seen_at = FlowFilter(request), time.time()
        groups = causes.grouped(self.get_queryset(request).filter(**form.chosen())) if form.is_valid() else []
        shown = groups[:MOST_GROUPS]
        reasons = dict(Message.objects.filter(seq__in=[group.first for group in shown]).values_list("seq", "reason"))
        operated = slugs_of(request, Role.OPERATOR)
        jobs = BulkJob.objects.filter(position__lt=F("total")).defer("messages").order_by("pk")
        return self.page(
            request,
            "dead_letters",
            opts=None,
            title="Dead letters",
            form=form,
            groups=[
                (
                    group,
                    reasons.get(group.first),
                    urlencode(group.cause._asdict()),
                    operated is None or group.cause.tenant in operated,
                )
                for group in shown
            ],
            more=max(len(groups) - MOST_GROUPS, 0),
            seen_at=repr(seen_at),
            jobs=self.narrow(request, jobs, Role.VIEWER)[:PAGE_SIZE],
        )

    def cause_view(self, request: HttpRequest) -> HttpResponse:
        self.require_view(request)
        cause, letters = _cause_in(request.GET), self.get_queryset(request)
        after, seen_at = number_in(request.GET.get("after", "0"), int), datetime.now(UTC)
        found = list(causes.members(letters, cause).filter(seq__gt=after)[: PAGE_SIZE + 1])
        rows = found[:PAGE_SIZE]
        shown = Delivery.objects.filter(id__in=[row.last_delivery or row.id for row in rows])
        keys = dict(shown.values_list("id", "dedup_key"))
        return self.page(
            request,
            "dead_letter_cause",
            title="Dead letters",
            cause=cause,
            rows=[(row, keys.get(row.last_delivery or row.id)) for row in rows],
            after=rows[-1].seq if len(found) > PAGE_SIZE else None,
            group=urlencode(cause._asdict() | {"until": f"{seen_at:%Y-%m-%dT%H:%M:%S.%f}"}),
            may_operate=bool(rows) and self.holds(request, Role.OPERATOR, rows[0]),
        )

    def bulk_view(self, request: HttpRequest) -> HttpResponse:
        """Only those that were dead when the page was drawn: the person has not seen the others."""
        if not self.holds(request, Role.OPERATOR):
            raise PermissionDenied
        cause, action = _cause_in(request.GET), request.POST.get("action", "")
        if action not in (BulkAction.RETRY, BulkAction.DISCARD) or cause.state != State.DEAD:
            raise BadRequest("This retries or discards dead letters. Parked ones need a confirmation of their own.")
        letters = self.narrow(request, self.get_queryset(request), Role.OPERATOR)
        letters = letters.filter(given_up__lte=number_in(request.POST.get("seen_at", ""), float))
        if not (seen := list(causes.members(letters, cause).values_list("id", "epoch"))):
            messages.warning(request, "None of those dead letters is left for you to decide.")
            return redirect(_LIST)
        return redirect("admin:flows_bulkjob_change", bulk.start(action, cause, seen, request.user.get_username()).pk)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        letter = self.viewable(request, object_id)
        return self._letter_page(request, letter, ReplyForm(letter))

    def _letter_page(self, request: HttpRequest, letter: Message, reply: ReplyForm) -> HttpResponse:
        last = Delivery.objects.filter(pk=letter.last_delivery or letter.id).first()
        doubts = causes.doubts(letter) if letter.state == State.PARKED else []
        return self.page(
            request,
            "dead_letter",
            title=f"Dead letter {letter.id}",
            original=letter,
            last=describe(last) if last else None,
            doubts=[(entry, row, describe(row)["calls"][index] if row else None) for entry, row, index in doubts],
            kinds={entry.kind for entry, _, _ in doubts},
            undecided=len({entry.place for entry, _, _ in doubts if entry.kind != "asked"}),
            decisions=decisions_on(letter.id),
            reply=reply,
            may_operate=self.holds(request, Role.OPERATOR, letter),
        )

    def decide_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        letter, action = self.viewable(request, object_id, Role.OPERATOR), request.POST.get("action", "")
        if action not in _DECIDED:
            raise BadRequest("The action is retry, resolve, reply or discard.")
        seen = [(letter.id, number_in(request.POST.get("epoch", ""), int))]
        reply = ReplyForm(letter, request.POST) if action == "reply" else None
        decide: Callable[..., int] = bulk.ACTIONS["resolve" if reply else action]
        if action != "discard" and (step := request.POST.get("step")):
            decide = partial(decide, steps=(step,))
        try:
            if not bulk.decide(partial(resolve_with, reply.given()) if reply else decide, seen):
                raise DeadLetterError("this message has been tried again since you opened the page")
        except DeadLetterError as error:
            messages.error(request, f"Nothing was changed: {error}.")
            if reply and seen[0][1] == letter.epoch:
                return self._letter_page(request, letter, reply)
            return redirect("admin:flows_deadletter_change", letter.pk)
        if self.get_queryset(request).filter(pk=letter.pk, given_up=letter.given_up).exists():
            messages.success(request, "Noted. The message stays parked until its other writes are decided too.")
            return redirect("admin:flows_deadletter_change", letter.pk)
        messages.success(request, _DECIDED[action])
        if action == "discard":
            return redirect(_LIST)
        return redirect(f"{reverse('admin:flows_delivery_changelist')}?key={letter.id}")


class BulkJobAdmin(BySlugAdmin):
    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Jobs are reached from the dead letters.

    def get_queryset(self, request: HttpRequest) -> QuerySet[BulkJob]:
        return super().get_queryset(request).defer("messages")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect(_LIST)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        job = self.viewable(request, object_id)
        return self.page(request, "bulk_job", opts=None, title=str(job), job=job)


def _cause_in(query: QueryDict) -> Cause:
    cause = Cause(*(query.get(name, "") for name in Cause._fields))
    if "\0" in "".join(cause):
        raise BadRequest("A cause holds no NUL.")
    return cause
