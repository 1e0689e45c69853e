"""The health of the systems that flows call."""

from django.db import models
from django.db.models import Q


class FarEnd(models.Model):
    """An origin or a connection that a tenant's flows have called. Times are on the database's clock."""

    class State(models.TextChoices):
        UP = "up"
        DOWN = "down"  # Calls have failed in a row, and it does not answer a probe.
        FAILING = "failing"  # It answers probes, but real calls fail.
        PAUSED = "paused"  # It has asked for a pause, or its connection is at its rate limit.

    tenant = models.TextField()
    name = models.TextField(help_text="An origin, or CONNECTOR/CONNECTION.")
    state = models.TextField(choices=State, default=State.UP)
    since = models.FloatField(help_text="Down and failing count as one stretch.")
    error = models.TextField(blank=True, default="", help_text="The last failure, masked.")
    failed = models.FloatField(null=True)
    version = models.BigIntegerField(default=0)
    outage = models.BinaryField(null=True, help_text="Encrypted. Set until its last waiting message has been woken.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["tenant", "name"], name="one_row_per_far_end"),)
        indexes = (models.Index(fields=["tenant"], condition=Q(outage__isnull=False), name="far_end_in_trouble"),)

    def __str__(self) -> str:
        return self.name
