"""What flows remember between messages."""

from django.db import models
from django.db.models import Q


class StoredValue(models.Model):
    """An entry of a tenant's key-value store."""

    key = models.BinaryField(help_text="A keyed digest of the tenant and the key.")
    tenant = models.TextField()
    value = models.BinaryField(help_text="Encrypted.")
    expires = models.FloatField(null=True)
    holder = models.TextField(null=True, help_text="The delivery that is updating it.")
    held_until = models.FloatField(null=True)
    overwritten = models.BooleanField(null=True, help_text="Stored anew during that update, which then comes too late.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["key"], name="one_value_per_key"),)
        indexes = (models.Index(fields=["expires"], condition=Q(expires__isnull=False), name="value_by_expiry"),)

    def __str__(self) -> str:
        return f"A value of {self.tenant}"


class ScheduleState(models.Model):
    """How far one line of a flow's schedule has come."""

    tenant = models.TextField()
    flow = models.TextField()
    line = models.TextField(help_text="A digest of the line, its zone and its assigns.")
    last_due = models.FloatField(help_text="The latest instant that was queued, or when the line was first seen.")
    message = models.TextField(null=True, help_text="The message of that instant.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["tenant", "flow", "line"], name="one_state_per_line"),)

    def __str__(self) -> str:
        return f"Schedule of {self.tenant}/{self.flow}"
