from typing import Any

from django import forms
from django.contrib.auth.models import User
from unfold.widgets import (
    UnfoldAdminCheckboxSelectMultipleWidget,
    UnfoldAdminTextareaWidget,
    UnfoldAdminTextInputWidget,
)

from tenants.egress import normalize_target
from tenants.models import ConfigValue, EgressRule, Key, Member, deliver_only, split_names


class EgressRuleForm(forms.ModelForm):
    class Meta:
        model = EgressRule
        fields = ["target"]

    def clean_target(self) -> str:
        try:
            return normalize_target(self.cleaned_data["target"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error


class MemberForm(forms.ModelForm):
    # Typed, since a list would name the people of other tenants.
    user = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=UnfoldAdminTextInputWidget,
        help_text="The name that the person logs in with. Administrators create users.",
        error_messages={"invalid_choice": "There is no user of this name. An administrator can create one."},
    )

    class Meta:
        model = Member
        fields = ["role"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            del self.fields["user"]


class KeyForm(forms.ModelForm):
    flows = forms.CharField(
        required=False,
        widget=UnfoldAdminTextInputWidget,
        help_text="Flow names, with commas between them. Leave it empty for all of the tenant's flows.",
    )
    can = forms.MultipleChoiceField(
        label="Can",
        required=False,
        choices=Key.Ability.choices,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text="Deliver, the default, is for sending messages to flows. The others are for the REST API.",
    )

    class Meta:
        model = Key
        fields = ["flows", "can"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["flows"] = ", ".join(self.instance.flows)

    def clean_can(self) -> list[str]:
        if self.instance.pk and not self.cleaned_data["can"]:
            raise forms.ValidationError("Choose at least one. To stop the key from working, revoke it.")
        return self.cleaned_data["can"] or deliver_only()

    def clean_flows(self) -> list[str]:
        text = self.cleaned_data["flows"]
        try:
            return split_names(text) if text else []
        except ValueError as error:
            raise forms.ValidationError("Name at least one flow, or leave this empty.") from error


class ConfigValueForm(forms.ModelForm):
    value = forms.CharField(
        required=False,
        widget=UnfoldAdminTextareaWidget(attrs={"rows": 3, "spellcheck": "false", "autocomplete": "off"}),
    )

    class Meta:
        model = ConfigValue
        fields = ["secret", "from_env"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.holds_secret = self.instance.secret and not self.instance.from_env
        self.initial["value"] = self.instance.shown
        if self.holds_secret:
            self.fields["value"].help_text = "A secret is stored. Leave this empty to keep it."

    def clean(self) -> None:
        super().clean()
        # Browsers send every line break as CRLF.
        value = self.cleaned_data.get("value", "").replace("\r\n", "\n")
        secret, from_env = self.cleaned_data["secret"], self.cleaned_data.get("from_env")
        if value and from_env:
            self.add_error("value", "Give a value or an environment variable, not both.")
        elif value or from_env or not (secret or self.holds_secret):
            # As on the command line, what comes from the environment starts out as a secret.
            self.cleaned_data["secret"] = secret or bool(from_env and "from_env" in self.changed_data)
            self.instance.write(value, secret=self.cleaned_data["secret"])
        elif not self.holds_secret:
            self.add_error("value", "Enter the secret.")
        elif not secret:
            self.add_error("value", "A stored secret is never shown. Enter a new value to make this one plain.")
