"""A tenant's accounts with connectors."""

import secrets
import time
from typing import Any

from django.db import models
from msgspec import Struct, msgpack

from flows.message import json
from tenants.audit import Audited
from tenants.crypto import UnsealError, seal, unseal
from tenants.models import validate_slug

# A token is renewed when this share of its life is left, but no sooner than a minute before its end.
_MARGIN, _LONGEST_MARGIN = 0.1, 60.0


class Connection(Audited):
    """One account. It is changed through `connectors.connections.editing`, which keeps its parts in step."""

    audit_name = "connection"
    told = ("auth", "default", "origins", "scopes", "rate_limit")
    untold = ("major", "binding", "overlay", "base_url")

    tenant = models.ForeignKey("tenants.Tenant", models.CASCADE, related_name="connections")
    connector = models.CharField(max_length=63)
    name = models.CharField(max_length=63, validators=[validate_slug])
    major = models.PositiveIntegerField(help_text="The major version of the manifest that it was made for.")
    binding = models.CharField(max_length=20, blank=True, help_text="The kind of binding, where there are several.")
    default = models.BooleanField(default=False)
    auth = models.CharField(max_length=20)
    settings = models.TextField(default="{}", help_text="The manifest's fields, as JSON with exact numbers.")
    options = models.JSONField(default=dict, blank=True, help_text="How the credentials are presented.")
    sealed = models.BinaryField(default=b"", help_text="The credentials and sensitive fields, encrypted.")
    scopes = models.JSONField(default=list, blank=True)
    overlay = models.TextField(default="{}", help_text="A JSON Schema for each region that the manifest leaves open.")
    base_url = models.CharField("base URL", max_length=2000, blank=True)
    origins = models.JSONField(default=list, blank=True, help_text="What the credentials were entered for.")
    rate_limit = models.CharField(max_length=30, blank=True)
    revision = models.CharField(max_length=16, blank=True)
    updated = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["tenant__slug", "connector", "name"]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "connector", "name"], name="one_connection_per_name"),
            models.UniqueConstraint(
                fields=["tenant", "connector"], condition=models.Q(default=True), name="one_default_connection"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.tenant.slug}/{self.connector}/{self.name}"

    def save(self, **options: Any) -> None:
        self.revision = secrets.token_hex(8)
        super().save(**options)

    def audited_values(self) -> dict[str, Any]:
        try:
            secret = {f"secret {name}": value for name, value in self.read_secrets().items()}
        except UnsealError:
            secret = {"secrets": "unreadable"}
        plain = {f"setting {name}": value for name, value in (self.fields | self.options).items()}
        return super().audited_values() | plain | secret

    @property
    def fields(self) -> dict[str, Any]:
        return json.decode(self.settings.encode())

    @property
    def regions(self) -> dict[str, Any]:
        return json.decode(self.overlay.encode())

    def read_secrets(self) -> dict[str, str]:
        """Raises UnsealError."""
        return msgpack.decode(unseal(self.sealed)) if self.sealed else {}

    def write_secrets(self, values: dict[str, str]) -> None:
        self.sealed = seal(msgpack.encode(values)) if values else b""


class Tokens(Struct, frozen=True):
    """`consented` tokens stand for a person, so the client's own credentials are no substitute for them."""

    access: str = ""
    refresh: str = ""
    renew_at: float | None = None
    consented: bool = False

    @classmethod
    def issued(cls, access: str, refresh: str, lifetime: float | None, consented: bool = True) -> "Tokens":
        renew_at = time.time() + lifetime - min(lifetime * _MARGIN, _LONGEST_MARGIN) if lifetime else None
        return cls(access, refresh, renew_at, consented)

    def serves(self, now: float, rejected: str) -> bool:
        return self.access not in ("", rejected) and (self.renew_at is None or now < self.renew_at)

    def sealed(self) -> bytes:
        return seal(msgpack.encode(self))


class Grant(models.Model):
    """The OAuth tokens of a connection. They are apart from it because a renewal must not reload every snapshot."""

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="grant")
    sealed = models.BinaryField()
    held_until = models.FloatField(default=0, help_text="Until then, no other process asks for a token.")
    error = models.TextField(blank=True, help_text="Why the last request for a token failed.")
    failures = models.PositiveIntegerField(default=0, help_text="How many requests for a token have failed in a row.")
    throttled = models.BooleanField(default=False, help_text="The last one was answered 429.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Tokens of {self.connection}"

    def read(self) -> Tokens:
        return msgpack.decode(unseal(self.sealed), type=Tokens)


class Turns(models.Model):
    """The calls that a connection with a rate limit has made lately, or has reserved."""

    connection = models.OneToOneField(Connection, models.CASCADE, primary_key=True, related_name="+")
    taken = models.JSONField(default=list, help_text="Pairs of a time and a number of calls, oldest first.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Turns of {self.connection}"
