"""Work on many dead letters at once."""

from django.db import models

from flows.models.message import Message


class DeadLetter(Message):
    """Gives the messages that were given up a page of their own."""

    class Meta:
        proxy = True


class BulkAction(models.TextChoices):
    RETRY = "retry"
    DISCARD = "discard"
    # For parked messages: all their writes in doubt arrived, or none did.
    RESOLVE = "resolve"
    RESEND = "resend"


class BulkJob(models.Model):
    """A person's decision about these dead letters, and how far it has come."""

    tenant = models.TextField()
    flow = models.TextField()
    action = models.TextField(choices=BulkAction)
    author = models.TextField()
    created = models.FloatField()
    messages = models.JSONField(help_text="The id and epoch of each. One whose epoch has moved on is left alone.")
    total = models.IntegerField()
    position = models.IntegerField(default=0)
    changed = models.IntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.get_action_display()} {self.total:,} of {self.tenant}/{self.flow}"

    @property
    def finished(self) -> bool:
        return self.position >= self.total

    @property
    def left_alone(self) -> int:
        return self.position - self.changed
