"""What happened: one row for each delivery, and counts of what the gate refused.

Tables that are written for every message name the tenant and flow as text, and keep times as seconds since the
epoch. That spares each row its foreign-key checks and its date formatting.
"""

from django.db import models
from django.db.models import Q


class Outcome(models.TextChoices):
    DELIVERED = "delivered"
    FILTERED = "filtered"
    REPLAYED = "replayed"
    QUEUED = "queued"
    REJECTED = "rejected"
    FAILED = "failed"
    UNKNOWN = "unknown"


FAILURES = (Outcome.REJECTED, Outcome.FAILED, Outcome.UNKNOWN)
# SQLite sees that `outcome = ?` implies this, which it would not see with IN.
_FAILED = Q(*(("outcome", outcome.value) for outcome in FAILURES), _connector=Q.OR)


class Delivery(models.Model):
    """One attempt at a message. Ids sort by the time at which the delivery began. Everything here is masked."""

    id = models.TextField(primary_key=True)
    tenant = models.TextField()
    flow = models.TextField()
    version = models.IntegerField()
    door = models.TextField()
    outcome = models.TextField(choices=Outcome)
    status = models.IntegerField()
    started = models.FloatField()
    duration = models.FloatField()
    swallowed = models.BooleanField(default=False, help_text="A step's error was swallowed by on_error.")
    message = models.TextField(null=True, help_text="Set where the message can come again.")
    parent = models.TextField(null=True, help_text="The delivery that forked this one, or opened its correlation.")
    dedup_key = models.TextField(null=True)
    correlation_key = models.TextField(null=True)
    detail = models.BinaryField(help_text="A Record, in MessagePack.")

    class Meta:
        verbose_name_plural = "journal"
        # Nullable columns have partial indexes, so that a row pays only for what it has.
        indexes = (
            models.Index(fields=["tenant", "id"], name="journal_by_tenant"),
            models.Index(fields=["tenant", "flow", "id"], name="journal_by_flow"),
            models.Index(fields=["outcome", "id"], name="journal_by_outcome"),
            models.Index(fields=["tenant", "outcome", "id"], condition=_FAILED, name="failures_by_tenant"),
            models.Index(fields=["tenant", "flow", "outcome", "id"], condition=_FAILED, name="failures_by_flow"),
            models.Index(fields=["id"], condition=Q(swallowed=True), name="journal_swallowed"),
            *(
                models.Index(fields=[name], condition=Q(**{f"{name}__isnull": False}), name=f"journal_by_{name}")
                for name in ("message", "parent", "dedup_key", "correlation_key")
            ),
        )

    def __str__(self) -> str:
        return self.id


class Decision(models.Model):
    """What a person decided about a message, or about its write at `place`."""

    class Verdict(models.TextChoices):
        RETRIED = "retried"
        RESOLVED = "resolved"
        DISCARDED = "discarded"
        CANCELLED = "cancelled"

    message = models.TextField()
    tenant = models.TextField()
    verdict = models.TextField(choices=Verdict)
    place = models.TextField(blank=True)
    gave_reply = models.BooleanField(default=False)
    author = models.TextField()
    at = models.FloatField()

    class Meta:
        default_permissions = ()
        indexes = (
            models.Index(fields=["message"], name="decision_by_message"),
            models.Index(fields=["tenant", "at"], name="decision_by_tenant"),
        )

    def __str__(self) -> str:
        return f"{self.message} {self.verdict}"


class RefusalCount(models.Model):
    """How often a door turned callers away in one hour. A tenant or flow that does not exist is counted as "".

    The hour 0 holds the sum of all hours that have been pruned.
    """

    hour = models.FloatField()
    tenant = models.TextField()
    flow = models.TextField()
    door = models.TextField()
    reason = models.TextField()
    count = models.BigIntegerField(default=0)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["hour", "tenant", "flow", "door", "reason"], name="one_count_per_reason"),
        )

    def __str__(self) -> str:
        return f"{self.count} x {self.reason}"
