"""The forms above the lists. They offer, and accept, only the user's own tenants and flows."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget, UnfoldBooleanWidget

from flows.admin.base import slugs_of
from flows.delivery.ids import first_id_at
from flows.delivery.queue.waiting import STATES
from flows.journal.search import Search, read_since
from flows.models import FarEnd, Flow
from flows.models.correlation import CorrelationState
from flows.models.journal import Outcome
from tenants.access import visible_tenants


def _any_of(values: Iterable[str]) -> list[tuple[str, str]]:
    return [("", "Any"), *((value, value) for value in values)]


class MomentField(forms.CharField):
    widget = UnfoldAdminTextInputWidget({"placeholder": "2h or 2027-01-31"})

    def clean(self, value: Any) -> float | None:
        try:
            return read_since(text) if (text := super().clean(value)) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error


class FlowFilter(forms.Form):
    tenant = forms.ChoiceField(required=False, widget=UnfoldAdminSelectWidget)
    flow = forms.ChoiceField(required=False, widget=UnfoldAdminSelectWidget)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET)
        self.request = request
        tenants = visible_tenants(request.user)
        self.slugs = list(tenants.values_list("slug", flat=True))
        names = Flow.objects.filter(tenant__in=tenants).order_by("name").values_list("name", flat=True).distinct()
        for name, values in (("tenant", self.slugs), ("flow", names)):
            field = self.fields[name]
            assert isinstance(field, forms.ChoiceField)
            field.choices = _any_of(values)

    def chosen(self) -> dict[str, str]:
        return {name: value for name in ("tenant", "flow") if (value := self.cleaned_data[name])}


class JournalFilter(FlowFilter):
    key = forms.CharField(label="Id or key", required=False, widget=UnfoldAdminTextInputWidget)
    outcome = forms.ChoiceField(required=False, choices=_any_of(Outcome.values), widget=UnfoldAdminSelectWidget)
    since = MomentField(required=False)
    until = MomentField(required=False)
    swallowed = forms.BooleanField(label="Swallowed an error", required=False, widget=UnfoldBooleanWidget)
    before = forms.CharField(required=False, widget=forms.HiddenInput)
    field_order = ("key",)

    def search(self) -> Search:
        terms = dict(self.cleaned_data)
        if (until := terms.pop("until")) is not None:
            terms["before"] = min(filter(None, [terms["before"], first_id_at(until)]))
        return Search(**terms, tenants=slugs_of(self.request))


class CorrelationFilter(FlowFilter):
    key = forms.CharField(required=False, widget=UnfoldAdminTextInputWidget)
    state = forms.ChoiceField(required=False, choices=CorrelationState.choices, widget=UnfoldAdminSelectWidget)
    # Where the last page ended.
    deadline = forms.FloatField(required=False, widget=forms.HiddenInput)
    after = forms.IntegerField(required=False, widget=forms.HiddenInput)
    field_order = ("key",)


class QueueFilter(FlowFilter):
    key = forms.CharField(label="Id", required=False, widget=UnfoldAdminTextInputWidget)
    state = forms.ChoiceField(required=False, choices=_any_of(STATES), widget=UnfoldAdminSelectWidget)
    reason = forms.CharField(label="Reason contains", required=False, widget=UnfoldAdminTextInputWidget)
    after = forms.IntegerField(required=False, widget=forms.HiddenInput)
    field_order = ("reason",)


class FarEndFilter(FlowFilter):
    state = forms.ChoiceField(required=False, choices=_any_of(FarEnd.State.values), widget=UnfoldAdminSelectWidget)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        del self.fields["flow"]
