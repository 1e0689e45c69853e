"""A far end's reply, as a person types it for a write whose own was lost."""

from typing import cast

from django import forms
from unfold.widgets import UnfoldAdminIntegerFieldWidget, UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from flows.admin.samples import HeadersField, editor
from flows.delivery.queue.dead_letters import DeadLetterError, Given, open_to_reply
from flows.message import charsets
from flows.message.body import DEFAULT_OPTIONS, JSON
from flows.message.errors import MessageError
from flows.models import Message


class ReplyForm(forms.Form):
    step = forms.ChoiceField(label="The write", widget=UnfoldAdminSelectWidget)
    body = forms.CharField(required=False, strip=False, widget=editor(6, wrap="soft"))
    content_type = forms.CharField(initial=JSON, widget=UnfoldAdminTextInputWidget)
    status = forms.IntegerField(initial=200, widget=UnfoldAdminIntegerFieldWidget)
    headers = HeadersField(required=False, widget=editor(2, placeholder="Location: /orders/7"))

    def __init__(self, letter: Message, data: dict[str, str] | None = None) -> None:
        super().__init__(data)
        self.places = [write.place for write in open_to_reply(letter)]
        step = cast(forms.ChoiceField, self.fields["step"])
        step.choices = [(place, place) for place in self.places]

    def given(self) -> Given:
        """Raises DeadLetterError."""
        if not self.is_valid():
            raise DeadLetterError("the reply below has errors")
        typed = self.cleaned_data
        # A browser sends CRLF for every line break that was typed.
        text, content_type = typed["body"].replace("\r\n", "\n"), typed["content_type"]
        try:
            body = charsets.encode(text, DEFAULT_OPTIONS.charset_of(text.encode(), content_type))
        except MessageError as error:
            raise DeadLetterError(str(error)) from error
        return Given(body, content_type, typed["status"], typed["headers"], typed["step"])
