"""Trouble that has lasted long enough for a person to hear of it."""

from django.db import models
from django.db.models import Q


class Incident(models.Model):
    """One stretch of trouble. Until it has `opened`, it is only watched. Times are on the database's clock.

    A disk has one row with no tenant, and one for each tenant that is to be told.
    """

    class Kind(models.TextChoices):
        FAR_END = "far_end", "Far end"
        QUEUE = "queue"
        TRIGGER = "trigger"
        FLOW = "flow"
        DISK = "disk"

    class Told(models.TextChoices):
        NOTHING = ""
        OPEN = "open"
        RECOVERED = "recovered"
        MUTED = "muted"  # It is the alert flow's own trouble.

    id = models.TextField(primary_key=True)
    tenant = models.TextField()
    kind = models.TextField(choices=Kind)
    subject = models.TextField(help_text="The name of a far end, a flow or a machine.")
    flows = models.JSONField(default=list, help_text="Those that it has touched.")
    reason = models.TextField(help_text="Masked.")
    since = models.FloatField()
    opened = models.FloatField(null=True)
    cleared = models.FloatField(null=True, help_text="Since when the cause has been gone.")
    ended = models.FloatField(null=True)
    relapses = models.IntegerField(default=0, help_text="How many like it came shortly before.")
    fewest = models.BigIntegerField(null=True, help_text="The shortest that a queue has been since it was held up.")
    changed = models.FloatField(help_text="A node saves its change only if this is still what it read.")
    told = models.TextField(choices=Told, default=Told.NOTHING, help_text="What the alert flow has been told.")

    class Meta:
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(
                fields=["tenant", "kind", "subject"], condition=Q(ended__isnull=True), name="one_incident_at_a_time"
            ),
        )

    def __str__(self) -> str:
        return self.reason
