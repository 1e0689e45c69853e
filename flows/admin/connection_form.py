"""The form of a connection, drawn from its manifest. A stored secret never goes into it."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils.html import escape
from unfold import widgets

from connectors.connections import stored
from connectors.connections.editing import Edit, Editor, options_at_first, options_of, secrets_of
from connectors.connections.schemes import OPTIONS, SCHEMES, SECRETS, Setting
from connectors.connections.values import Invalid
from connectors.models import Connection
from flows.language.catalog.model import ActionSpec, ConnectionField, Entry, TriggerSpec
from flows.message.text import text_of
from tenants.models import Tenant

_SETTING, _SECRET = "setting_", "secret_"


class ChoiceOfConnector(forms.Form):
    tenant = forms.ModelChoiceField(Tenant.objects.none(), to_field_name="slug", widget=widgets.UnfoldAdminSelectWidget)
    connector = forms.ChoiceField(widget=widgets.UnfoldAdminSelectWidget)

    def __init__(self, data: QueryDict | None, tenants: QuerySet[Tenant], connectors: list[str]) -> None:
        super().__init__(data)
        self.fields["tenant"].queryset = tenants  # type: ignore[attr-defined]
        self.fields["connector"].choices = [  # type: ignore[attr-defined]
            *((name, name) for name in connectors if name != "http"),
            *((f"http:{auth}", f"http, with {auth}") for auth in SCHEMES),
        ]


class _Secret(widgets.UnfoldAdminTextareaWidget):
    """Several lines, and like a password input it does not show again what was posted."""

    def format_value(self, value: Any) -> None:
        return None


class ConnectionForm(forms.Form):
    """It has an `editor` once it is valid. `needed_by` are the live flows that a change would reach."""

    def __init__(self, data: QueryDict | None, row: Connection, entry: Entry, needed_by: list[str]) -> None:
        super().__init__(data)
        self.row, self.entry, manifest = row, entry, entry.manifest
        if row.pk is None:
            self._add("name", Setting("Name", "What flows call it, such as sandbox."), "").required = True
        values, held = row.fields, stored.secret_names(row)
        for name, field in manifest.connection.items():
            if not field.sensitive:
                value = values.get(name, field.default)
                self._add(_SETTING + name, _setting(name, field), value).required = field.required
        for name in secrets_of(manifest, row.auth):
            declared = manifest.connection.get(name)
            self._add_secret(name, _setting(name, declared) if declared else SECRETS[name], name in held)
        if row.auth == "oauth2" or row.scopes or _scopes(entry):
            asked = f"With spaces between them. The connector uses: {' '.join(_scopes(entry)) or 'none'}."
            self._add("scopes", Setting("Scopes", asked), " ".join(row.scopes if row.pk else _scopes(entry)))
        moving = "Credentials go to this origin alone, and must be entered again when it changes."
        self._add("base_url", Setting("Base URL", moving), row.base_url)
        options = options_at_first(row, entry)
        for name in options_of(manifest, row.auth):
            self._add(_SETTING + name, OPTIONS[name], options.get(name))
        if len(entry.bindings) > 1:
            self._add("binding", Setting("Binding", choices=tuple(entry.bindings)), row.binding)
        if manifest.regions:
            about = f"YAML or JSON, with a schema for: {', '.join(manifest.regions)}."
            self._add("overlay", Setting("Overlay", about, multiline=True), row.overlay if row.regions else "")
        self._add(
            "rate_limit", Setting("Rate limit", "Such as 10/s, for all nodes together. Calls wait."), row.rate_limit
        )
        self._add_switch("default", "Default", "For flows that name no connection.").initial = row.default
        if needed_by:
            switch = self._add_switch("confirmed", f"Change it for these live flows: {', '.join(needed_by)}", "")
            switch.required, switch.error_messages["required"] = True, "Live flows need this connection."

    def clean(self) -> None:
        if self.errors:
            return
        data, row = self.cleaned_data, self.row
        row.name = data.get("name", row.name)
        if row.pk is None and Connection.objects.filter(tenant=row.tenant, connector=row.connector, name=row.name):
            raise forms.ValidationError({"name": "The tenant already has a connection of this name."})
        edit = Edit(
            {name.removeprefix(_SETTING): text for name, text in data.items() if name.startswith(_SETTING)},
            {name.removeprefix(_SECRET): text for name, text in data.items() if name.startswith(_SECRET) and text},
            row.auth,
            [data["scopes"]] if "scopes" in data else None,
            **{name: data.get(name) for name in ("base_url", "rate_limit", "default", "overlay", "binding")},
        )
        try:
            self.editor = Editor(row, self.entry, edit)
        except Invalid as error:
            named = (prefix + error.name for prefix in (_SETTING, _SECRET, ""))
            field = next((name for name in named if name in self.fields), None)
            self.add_error(field, f"{error.message[0].upper()}{error.message[1:]}." if field else str(error))

    def _add(self, name: str, setting: Setting, value: Any) -> forms.Field:
        # The theme takes help for HTML, and a manifest wrote some of it.
        common: dict[str, Any] = {"label": setting.label, "help_text": escape(setting.help), "required": False}
        if setting.choices:
            choices = [("", ""), *((each, each) for each in setting.choices)]
            field: forms.Field = forms.ChoiceField(choices=choices, widget=widgets.UnfoldAdminSelectWidget, **common)
        else:
            text = widgets.UnfoldAdminTextareaWidget({"rows": 3}) if setting.multiline else None
            field = forms.CharField(widget=text or widgets.UnfoldAdminTextInputWidget, **common)
        field.initial = "" if value is None else text_of(value, "")
        self.fields[name] = field
        return field

    def _add_secret(self, name: str, setting: Setting, held: bool) -> None:
        attributes = {"autocomplete": "new-password", "spellcheck": "false"}
        widget = (
            _Secret({"rows": 3, **attributes}) if setting.multiline else widgets.UnfoldAdminPasswordWidget(attributes)
        )
        note = "One is stored. Leave this empty to keep it." if held else setting.help
        self.fields[_SECRET + name] = forms.CharField(
            label=setting.label, help_text=escape(note), required=False, strip=False, widget=widget
        )

    def _add_switch(self, name: str, label: str, help: str) -> forms.Field:
        field = forms.BooleanField(label=label, help_text=help, required=False, widget=widgets.UnfoldBooleanWidget)
        self.fields[name] = field
        return field


def _setting(name: str, field: ConnectionField) -> Setting:
    choices = ("true", "false") if field.type == "boolean" else tuple(text_of(each, "") for each in field.enum)
    holds_pem = any(word in name for word in ("cert", "client_key", "private", "signing", "host_key"))
    return Setting(field.prompt or name, field.description, choices, holds_pem)


def _scopes(entry: Entry) -> list[str]:
    manifest = entry.manifest
    members: list[ActionSpec | TriggerSpec] = [*manifest.actions.values(), *manifest.triggers.values()]
    return list(dict.fromkeys([*manifest.auth.scopes, *(scope for spec in members for scope in spec.scopes)]))
