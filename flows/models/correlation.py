"""A wait for a reply that comes as a message of its own."""

from django.db import models
from django.db.models import Q


class CorrelationState(models.TextChoices):
    OPEN = "open"
    SETTLED = "settled"
    OVERDUE = "overdue"
    CANCELLED = "cancelled"


class Correlation(models.Model):
    """One key of a tenant. Once it has ended, another message may open the same key again."""

    key = models.BinaryField(help_text="A keyed digest of the tenant and the key.")
    tenant = models.TextField()
    flow = models.TextField()
    version_id = models.BigIntegerField()
    state = models.TextField(choices=CorrelationState)
    message = models.TextField(help_text="The message that opened it.")
    opener = models.TextField(help_text="The delivery that opened it. Its journal row shows the key, masked.")
    deadline = models.FloatField()
    timeout_flow = models.TextField(null=True)
    timeout_subflow = models.TextField(null=True)
    closer = models.TextField(null=True, help_text="The delivery that holds it, or that settled it.")
    held_until = models.FloatField(default=0)
    ended = models.FloatField(null=True)
    payload = models.BinaryField(help_text="The true key and the state, encrypted.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["key"], name="one_correlation_per_key"),)
        indexes = (
            models.Index(fields=["state", "deadline"], name="correlation_by_deadline"),
            models.Index(fields=["message"], name="correlation_by_message"),
            models.Index(fields=["tenant", "id"], name="correlation_by_tenant"),
            models.Index(fields=["tenant", "state", "id"], name="correlation_by_state"),
            models.Index(fields=["tenant", "state", "deadline"], name="correlation_by_own_deadline"),
            models.Index(fields=["tenant", "ended"], condition=Q(ended__isnull=False), name="correlation_by_end"),
        )

    def __str__(self) -> str:
        return f"Correlation opened by {self.opener}"
