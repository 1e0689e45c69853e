import os
import secrets
import time
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone

from tenants.audit import Audited
from tenants.crypto import UnsealError, seal, unseal
from tenants.gate import DELIVER, key_digest

validate_slug = RegexValidator(
    r"^[a-z0-9][a-z0-9-]*\Z", "“%(value)s” is not a name: use lower-case letters, digits and hyphens."
)
validate_identifier = RegexValidator(
    r"^[A-Za-z_][A-Za-z0-9_]*\Z", "“%(value)s” is not a name: use letters, digits and underscores, as in BILLING_URL."
)


def split_names(text: str) -> list[str]:
    """Names as people list them, with commas or spaces. Raises ValueError if there are none."""
    names = text.replace(",", " ").split()
    if not names:
        raise ValueError("expected a name")
    return names


class Tenant(Audited):
    """An owner of flows, keys and config. Nothing is shared between tenants."""

    audit_name = "tenant"
    told = ("enabled", "retention_days", "alert_flow")

    slug = models.CharField(
        max_length=63, unique=True, validators=[validate_slug], help_text="As it appears in /in/TENANT/FLOW."
    )
    enabled = models.BooleanField(
        default=True, help_text="A disabled tenant takes no messages, and its queue and schedules pause."
    )
    retention_days = models.PositiveIntegerField(
        default=30,
        validators=[MinValueValidator(1), MaxValueValidator(36500)],
        help_text="How long the journal keeps a finished delivery.",
    )
    alert_flow = models.CharField(
        max_length=200, blank=True, help_text="The flow that gets a message for each new dead letter of this tenant."
    )
    alerts_since = models.FloatField(default=0, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.slug

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.alerts_since = (self.alerts_since or time.time()) if self.alert_flow else 0
        super().save(*args, **kwargs)

    def clean(self) -> None:
        if self.alert_flow and not (self.pk and self.flows.filter(name=self.alert_flow, live__isnull=False).exists()):
            raise ValidationError({"alert_flow": f"The tenant has no live flow “{self.alert_flow}”. Publish it first."})


class Role(models.TextChoices):
    """What a member may do. Each role includes those before it."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    PUBLISHER = "publisher"
    OWNER = "owner"


class Member(Audited):
    """A person's role in one tenant."""

    audit_name = "member"
    told = ("user", "role")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="members")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(
        max_length=16,
        choices=Role.choices,
        default=Role.VIEWER,
        help_text="A viewer reads. An operator also retries and sends messages. A publisher also changes flows. "
        "An owner also manages members, keys, config and connections.",
    )

    class Meta:
        ordering = ["tenant__slug", "user__username"]
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_role_per_member")]

    def __str__(self) -> str:
        return f"{self.user} in {self.tenant}"


def deliver_only() -> list[str]:
    return [DELIVER]


class Key(Audited):
    """A caller's credential. Only its digest is stored."""

    PREFIX_LENGTH = 13
    audit_name = "key"
    told = ("name", "flows", "can", "expires", "revoked")

    class Ability(models.TextChoices):
        DELIVER = "deliver"
        PUBLISH = "publish"
        READ = "read"
        OPERATE = "operate"
        CONFIGURE = "configure"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=100, blank=True, help_text="Who holds this key.")
    prefix = models.CharField(max_length=16, unique=True, editable=False)
    digest = models.BinaryField(max_length=32)
    flows = models.JSONField(default=list, blank=True)
    can = models.JSONField(default=deliver_only, blank=True)
    expires = models.DateTimeField(null=True, blank=True, help_text="In UTC. Leave it empty for a key that lasts.")
    revoked = models.DateTimeField(null=True, blank=True, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["-created"]

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix})" if self.name else self.prefix

    def generate(self) -> str:
        """Give this row a new random key. This object keeps it as `text`; the database never sees it."""
        self.text = f"fe_{secrets.token_hex(5)}_{secrets.token_hex(20)}"
        self.prefix = self.text[: self.PREFIX_LENGTH]
        self.digest = key_digest(self.text)
        return self.text

    @property
    def state(self) -> str:
        if self.revoked:
            return "revoked"
        return "expired" if self.expires and self.expires <= timezone.now() else "active"

    def clean(self) -> None:
        if self._state.adding and self.state == "expired":
            raise ValidationError({"expires": "This time has already passed."})
        for flow in self.flows:
            validate_slug(flow)
        for ability in self.can:
            if ability not in self.Ability.values:
                raise ValidationError(f"A key cannot “{ability}”: choose from {', '.join(self.Ability.values)}.")


class UnreadableValue(Exception):
    """A config value exists, but this process cannot have it."""


class ConfigValue(Audited):
    """What a flow reads as `ctx.NAME`: plain text, an encrypted secret, or a variable of the server's environment."""

    audit_name = "config"
    told = ("secret", "from_env")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="config_values")
    name = models.CharField(max_length=100, validators=[validate_identifier], help_text="Flows read it as ctx.NAME.")
    secret = models.BooleanField(default=False, help_text="Encrypted, masked in the journal, and never shown again.")
    stored = models.BinaryField(default=b"")
    from_env = models.CharField(
        "environment variable",
        max_length=200,
        blank=True,
        validators=[validate_identifier],
        help_text="Take the value from this variable of the server's environment instead.",
    )
    updated = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["tenant__slug", "name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_config_value_per_name")]

    def __str__(self) -> str:
        return self.name

    def audited_values(self) -> dict[str, Any]:
        # Not even a plain value is told: it may be a secret that was set without saying so.
        return {"value": bytes(self.stored), **super().audited_values()}

    def write(self, value: str, *, secret: bool) -> None:
        self.secret = secret
        self.stored = seal(value.encode()) if secret else value.encode()

    def read(self) -> str:
        if self.from_env:
            if self.from_env not in os.environ:
                raise UnreadableValue(f"the environment variable {self.from_env} is not set")
            return os.environ[self.from_env]
        try:
            return (unseal(self.stored) if self.secret else bytes(self.stored)).decode()
        except (UnsealError, UnicodeDecodeError) as error:
            raise UnreadableValue("its stored value cannot be read; set it again") from error

    @property
    def shown(self) -> str | None:
        """The value, if it may be shown to people."""
        return None if self.secret or self.from_env else bytes(self.stored).decode(errors="replace")


class EgressRule(Audited):
    """A host or network that a tenant's flows may call although it is not public."""

    audit_name = "egress_rule"
    told = ("target",)

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="egress_rules")
    target = models.CharField(
        "host or network", max_length=255, help_text="Such as billing.internal, *.corp.example or 10.20.0.0/16."
    )

    class Meta:
        ordering = ["target"]
        constraints = [models.UniqueConstraint(fields=["tenant", "target"], name="one_egress_rule_per_target")]

    def __str__(self) -> str:
        return self.target
