"""How far a poll or a subscription has come, and who runs it."""

from django.db import models


class TriggerState(models.Model):
    tenant = models.TextField()
    flow = models.TextField()
    source = models.TextField(help_text="A digest of the trigger, its connection's name and its input.")
    watermark = models.BinaryField(null=True, help_text="Encrypted.")
    holder = models.TextField(default="")
    held_until = models.FloatField(default=0)
    worked = models.FloatField(null=True, help_text="When it was last known to work.")
    failed = models.FloatField(null=True)
    error = models.TextField(default="")

    class Meta:
        verbose_name = "trigger"
        constraints = (models.UniqueConstraint(fields=["tenant", "flow", "source"], name="one_state_per_source"),)

    def __str__(self) -> str:
        return f"Trigger of {self.tenant}/{self.flow}"
