"""The one way to add or change a connection, for the command and the admin alike."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from connectors.connection import ConnectionView
from connectors.connections import values
from connectors.connections.schemes import HTTP, OPTIONS, SCHEMES, scheme_for
from connectors.connections.stored import grant_of, problem_of
from connectors.connections.values import Invalid
from connectors.http.request import origin_of
from connectors.models.connection import Connection, Grant, Tokens
from connectors.tls import tls_context
from connectors.wire import WireError
from flows.language.catalog.model import Entry, Manifest
from flows.language.expressions.errors import ExpressionError, suggestion
from flows.language.readers.doors import rate_in
from flows.message import json
from tenants import revision
from tenants.crypto import UnsealError
from tenants.models import validate_slug

_READY_TOKENS = {"token", "refresh_token"}
_BINDING_OPTIONS = {"in": "key_in", "name": "key_name", "prefix": "key_prefix"}


@dataclass(frozen=True)
class Edit:
    """What was entered. What is None or not named stays as it is; empty text takes a setting or a secret away."""

    settings: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict)
    auth: str | None = None
    scopes: Sequence[str] | None = None
    base_url: str | None = None
    rate_limit: str | None = None
    default: bool | None = None
    overlay: str | bytes | None = None
    binding: str | None = None


def secrets_of(manifest: Manifest, auth: str) -> list[str]:
    sensitive = (name for name, each in manifest.connection.items() if each.sensitive)
    return list(dict.fromkeys([*SCHEMES[auth].secrets, *sensitive]))


def options_of(manifest: Manifest, auth: str) -> list[str]:
    return [name for name in (*SCHEMES[auth].options, "ca_cert") if name not in manifest.connection]


def options_at_first(row: Connection, entry: Entry) -> dict[str, str]:
    """Its own, or for a new connection those of the binding."""
    if row.pk is not None:
        return dict(row.options)
    binding = entry.binding(row.binding)
    return {_BINDING_OPTIONS.get(name, name): value for name, value in (binding.auth if binding else {}).items()}


class Editor:
    """Checks an edit and applies it to the row in memory, or raises Invalid. Nothing is stored before `save`."""

    def __init__(self, row: Connection, entry: Entry, edit: Edit) -> None:
        self.row, self.entry, self.edit = row, entry, edit
        self.manifest = entry.manifest
        before, scopes_before, auth_before = _destination(row, entry), row.scopes, row.auth
        self._apply_general()
        self._apply_settings()
        row.origins = self._origins()
        self.moved = row.pk is not None and _destination(row, entry) != before
        self.rescoped = row.scopes != scopes_before
        self._apply_secrets(same_scheme=row.auth == auth_before)

    @transaction.atomic
    def save(self) -> None:
        row = self.row
        revision.bump()  # Takes the lock that every writer takes first.
        if row.default:
            others = Connection.objects.filter(tenant=row.tenant, connector=row.connector).exclude(pk=row.pk)
            others.update(default=False)
        row.save()
        if not (row.auth == "oauth2" and "token_url" in row.options and "client_id" in self.secrets):
            Grant.objects.filter(connection=row).delete()
            row.refresh_from_db()
        elif self._tokens_are_void():
            access, refresh = (self.entered.get(name, "") for name in ("token", "refresh_token"))
            replace_tokens(row, Tokens(access, refresh, None, bool(refresh) or "authorize_url" in row.options))

    def shortcoming(self) -> str:
        """What still keeps flows from using it, once it is saved."""
        given = {*self.row.fields, *self.secrets}
        missing = [name for name, each in self.manifest.connection.items() if each.required and name not in given]
        return f"the field `{missing[0]}` is missing" if missing else problem_of(self.row)

    def _tokens_are_void(self) -> bool:
        grant = grant_of(self.row)
        if grant is None or self.moved or self.entered.keys() & {*_READY_TOKENS, "client_id"}:
            return True
        try:
            return (self.rescoped or "client_secret" in self.entered) and not grant.read().consented
        except UnsealError:
            return True

    def _apply_general(self) -> None:
        row, edit, manifest = self.row, self.edit, self.manifest
        try:
            validate_slug(row.name)
        except ValidationError as error:
            raise Invalid("name", error.messages[0]) from error
        if len(row.name) > 63:
            raise Invalid("name", "a name has at most 63 characters")
        row.major, row.auth = manifest.version.major, self._auth()
        if edit.scopes is not None:
            row.scopes = list(dict.fromkeys(scope for text in edit.scopes for scope in re.findall(r"[^\s,]+", text)))
        if edit.base_url is not None:
            row.base_url = edit.base_url.strip() and values.address("base_url", edit.base_url, base=True)
        if manifest.name == HTTP and not row.base_url:
            raise Invalid("base_url", "an `http` connection needs the base URL that its credentials are for")
        if edit.rate_limit is not None:
            row.rate_limit = edit.rate_limit.strip()
            if row.rate_limit and rate_in(row.rate_limit) is None:
                raise Invalid("rate_limit", "expected a rate such as 100/s, 600/m or 5/10s")
        if edit.default is not None:
            row.default = edit.default
        if edit.overlay is not None:
            row.overlay = json.encode(values.overlay(edit.overlay, manifest)).decode()
        if edit.binding is not None:
            if edit.binding and edit.binding not in self.entry.bindings:
                raise Invalid("binding", f"the kinds of binding are: {', '.join(self.entry.bindings) or 'none'}")
            row.binding = edit.binding

    def _auth(self) -> str:
        edit, declared = self.edit, self.manifest.auth.type
        if self.manifest.name != HTTP:
            if edit.auth not in (None, declared):
                raise Invalid("auth", f"the manifest has fixed the type as `{declared}`")
            return declared
        if edit.auth:
            return edit.auth
        if self.row.auth and edit.secrets.keys() <= set(SCHEMES[self.row.auth].secrets):
            return self.row.auth
        return scheme_for(edit.secrets)

    def _apply_settings(self) -> None:
        row, declared = self.row, self.manifest.connection
        plain = {name: each for name, each in declared.items() if not each.sensitive}
        allowed = options_of(self.manifest, row.auth)
        fields = {name: value for name, value in row.fields.items() if name in plain}
        options = options_at_first(row, self.entry)
        for name, text in self.edit.settings.items():
            if name in secrets_of(self.manifest, row.auth):
                raise Invalid(name, "this is stored with the credentials; give it as a secret")
            if name not in plain and name not in allowed:
                raise self._unknown("setting", name, [*plain, *allowed])
            target = fields if name in plain else options
            if not text.strip():
                target.pop(name, None)
            else:
                target[name] = values.typed(name, text, plain[name]) if name in plain else values.option(name, text)
        defaults = {name: each.default for name, each in plain.items() if each.default is not None}
        row.settings = json.encode(defaults | fields).decode()
        row.options = {name: options[name] for name in OPTIONS if name in allowed and options.get(name)}

    def _origins(self) -> list[str]:
        row, bindings = self.row, self.entry.bindings
        view = ConnectionView(row.connector, row.name, fields=row.fields, base_url=row.base_url)
        origins = {origin_of(row.base_url)} if row.base_url else set()
        for kind, binding in bindings.items():
            try:
                if row.binding in ("", kind) and (url := binding.base_url(view)):
                    origins.add(origin_of(url))
            except (ExpressionError, WireError):
                continue  # A field is missing. Publication says which.
        return sorted(origins)

    def _apply_secrets(self, same_scheme: bool) -> None:
        row, allowed = self.row, secrets_of(self.manifest, self.row.auth)
        try:
            kept = row.read_secrets() if same_scheme else {}
        except UnsealError:
            kept = {}
        self.entered = {}
        for name, text in self.edit.secrets.items():
            if name not in allowed:
                raise self._unknown("secret", name, allowed)
            kept.pop(name, None)
            if text:
                self.entered[name] = values.secret(name, text, self.manifest.connection.get(name))
        if self.moved and kept:
            owed = sorted(kept.keys() - _READY_TOKENS if self.entered else kept)
            if owed:
                where = "where the credentials go has changed"
                raise Invalid(owed[0], f"{where}, so they must be entered again: {', '.join(owed)}")
            kept = {}
        self.secrets = kept | self.entered
        row.write_secrets(self.secrets)
        self._check_tls()

    def _check_tls(self) -> None:
        row, secrets = self.row, self.secrets
        takes_one = row.auth == "mtls" or self.manifest.connection.keys() >= {"client_cert", "client_key"}
        certificate = secrets.get("client_cert") if takes_one else None
        if row.auth == "mtls" and any(origin.startswith("http:") for origin in row.origins):
            raise Invalid("base_url", "a client certificate needs an https address")
        try:
            if certificate or "ca_cert" in row.options:
                tls_context(row.options.get("ca_cert"), certificate, secrets.get("client_key"))
        except ValueError as error:
            raise Invalid("", str(error)) from error

    def _unknown(self, what: str, name: str, known: list[str]) -> Invalid:
        hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
        return Invalid("", f"this `{self.manifest.name}` connection has no {what} `{name}`{hint}")


@transaction.atomic
def replace_tokens(row: Connection, tokens: Tokens) -> None:
    """In a new row, which a process that still has the connection as it was can neither read nor overwrite."""
    row.save(update_fields=["revision", "updated"])
    Grant.objects.filter(connection=row).delete()
    row.grant = Grant.objects.create(connection=row, sealed=tokens.sealed())
    if tokens.access or tokens.refresh:
        row.record("authorized")


def _destination(row: Connection, entry: Entry) -> tuple[Any, ...]:
    """All that decides who gets the credentials. In a binding of Python, any field may do so."""
    in_python = getattr(entry.binding(row.binding), "kind", "") == "python"
    trusted = [row.options.get(name) for name in ("token_url", "authorize_url", "ca_cert")]
    return row.origins, in_python and row.fields, trusted
