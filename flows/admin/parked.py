"""A group of parked messages: its export, and one verdict for all of them, which a page of its own confirms."""

from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from flows.admin.base import BySlugAdmin, csv_download
from flows.admin.filters import MomentField
from flows.delivery import bulk
from flows.delivery.queue import causes, groups
from flows.delivery.queue.causes import Cause
from flows.delivery.queue.dead_letters import EVERY_WRITE
from flows.journal.parked import parked_csv
from flows.models import Message
from flows.models.bulk import BulkAction
from flows.models.message import State
from tenants.models import Role

# The job, the page's title and button, and what the person vouches for.
_VERDICTS = {
    "resolve": (BulkAction.RESOLVE, "They all arrived", "The far end has every one of these writes."),
    "retry": (
        BulkAction.RESEND,
        "Send them all again",
        "The far end has none of these writes, or can take them twice.",
    ),
    "discard": (BulkAction.DISCARD, "Discard them all", "None of these messages is needed any more."),
}


class GroupForm(forms.Form):
    until = MomentField(label="Only those parked before (UTC)")
    every = forms.BooleanField(required=False)


def export(admin: BySlugAdmin, request: HttpRequest, cause: Cause) -> HttpResponseBase:
    admin.require_view(request)
    form = GroupForm(request.GET)
    form.fields["until"].required = False
    if not form.is_valid():
        raise BadRequest("`until` is a time.")
    return csv_download(parked_csv(_members(admin, request, cause, form, Role.VIEWER)), "parked.csv")


def decide(admin: BySlugAdmin, request: HttpRequest, cause: Cause) -> HttpResponse:
    if not admin.holds(request, Role.OPERATOR):
        raise PermissionDenied
    form, action, plan = GroupForm(request.GET), request.GET.get("action", ""), None
    if action not in _VERDICTS or cause.state != State.PARKED:
        raise BadRequest("A group of parked messages takes the action resolve, retry or discard.")
    job, button, pledge = _VERDICTS[action]
    if form.is_valid():
        steps = EVERY_WRITE if form.cleaned_data["every"] else ()
        plan = groups.plan(_members(admin, request, cause, form, Role.OPERATOR), action, steps)
    if request.method == "POST" and plan and plan.seen:
        if request.POST.get("count") != str(len(plan.seen)):
            messages.error(request, "Nothing was changed: the group has changed since you opened the page.")
        elif not request.POST.get("sure"):
            messages.error(request, "Nothing was changed: tick the box to confirm.")
        else:
            started = bulk.start(job, cause, plan.seen, request.user.get_username())
            return redirect("admin:flows_bulkjob_change", started.pk)
    return admin.page(
        request,
        "dead_letter_group",
        title=button,
        cause=cause,
        form=form,
        kept=[(name, value) for name, value in request.GET.items() if name != "until"],
        plan=plan,
        button=button,
        pledge=pledge,
        back=f"{reverse('admin:flows_deadletter_cause')}?{urlencode(cause._asdict())}",
    )


def _members(admin: BySlugAdmin, request: HttpRequest, cause: Cause, form: GroupForm, role: str) -> QuerySet[Message]:
    letters = admin.narrow(request, admin.get_queryset(request), role)
    return groups.matching(causes.members(letters, cause), form.cleaned_data)
