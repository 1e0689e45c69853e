"""Messages that can come again, and the ledger of what their attempts did."""

from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Cast


class State(models.TextChoices):
    WAITING = "waiting"
    BLOCKED = "blocked"  # Behind an earlier message with the same order key.
    RUNNING = "running"
    OPEN = "open"  # It failed for a caller, or was acked or cancelled, and may be sent again.
    DEAD = "dead"
    PARKED = "parked"  # A dead letter that a duplicate cannot revive: a person must decide about a write.
    DONE = "done"  # Kept only to answer duplicates.


class Mode(models.TextChoices):
    SYNC = "sync"
    QUEUE = "queue"
    ADOPTED = "adopted"  # A sync message that a person put on the queue. Its duplicates still want the answer.


# The `due` of a message that waits until its far end wakes it.
UNTIL_WOKEN = 1e12
# The `reason` of a cancelled message, which stays `open` for its duplicates.
CANCELLED = "cancelled by a person"
# A dead letter that was retried and given up again is a new one.
UNALERTED = Q(given_up__isnull=False) & (Q(alerted__isnull=True) | Q(alerted__lt=F("given_up")))
# The tenant, in a form that only `message_unalerted` serves. SQLite would as soon walk all of `dead_by_tenant`.
OWNER = Cast("tenant", models.TextField())
_GIVEN_UP = Q(given_up__isnull=False)


def _index_where_set(*fields: str, column: str) -> models.Index:
    return models.Index(fields=list(fields), condition=Q(**{f"{column}__isnull": False}), name=f"message_by_{column}")


class Message(models.Model):
    """A queue entry, a dedup claim or a dead letter: one row goes through all of these.

    Times are on the database's clock. Keys are keyed digests, so they show nothing that the journal masks.
    """

    seq = models.BigAutoField(primary_key=True)
    id = models.TextField(help_text="The id of the delivery that brought it.")
    tenant = models.TextField()
    flow = models.TextField()
    lane = models.TextField(help_text="TENANT/FLOW in one column, so that an index can skip from lane to lane.")
    mode = models.TextField(choices=Mode)
    state = models.TextField(choices=State)
    due = models.FloatField(null=True, help_text="When a worker may take it. While it runs, the end of the lease.")
    epoch = models.IntegerField(help_text="Goes up at every claim. Only the latest claim may write.")
    attempts = models.IntegerField()
    accepted = models.FloatField()
    version_id = models.BigIntegerField(null=True, help_text="Set when it first starts.")
    dedup = models.BinaryField(null=True)
    order_key = models.BinaryField(null=True)
    closes = models.BinaryField(null=True, help_text="The key of the correlation that it replies to.")
    first_write = models.TextField(null=True, help_text="The ledger's first intent, where it rode on the first claim.")
    awaits = models.TextField(null=True, help_text="The far end that holds it, or at which its last attempt failed.")
    expires = models.FloatField(null=True)
    given_up = models.FloatField(null=True)
    alerted = models.FloatField(null=True, help_text="The `given_up` that alerts have dealt with.")
    last_delivery = models.TextField(null=True)
    outcome = models.TextField(null=True)
    reason = models.TextField(null=True)
    cause = models.TextField(null=True, help_text="What dead letters are grouped by. Set with `given_up`.")
    answer = models.BinaryField(null=True, help_text="Encrypted.")
    payload = models.BinaryField(null=True, help_text="The message as it came, encrypted.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["id"], name="one_message_per_id"),
            models.UniqueConstraint(fields=["dedup"], condition=Q(dedup__isnull=False), name="one_message_per_key"),
        )
        indexes = (
            _index_where_set("lane", "due", "seq", column="due"),
            _index_where_set("order_key", "seq", column="order_key"),
            _index_where_set("lane", "awaits", "seq", column="awaits"),
            _index_where_set("closes", column="closes"),
            _index_where_set("expires", column="expires"),
            models.Index(fields=["tenant", "given_up", "seq"], condition=_GIVEN_UP, name="dead_by_tenant"),
            models.Index(fields=["tenant", "flow", "given_up", "seq"], condition=_GIVEN_UP, name="dead_by_flow"),
            models.Index(
                fields=["tenant", "flow", "state", "cause", "seq", "given_up"],
                condition=_GIVEN_UP,
                name="dead_by_cause",
            ),
            models.Index(OWNER, "given_up", condition=UNALERTED, name="message_unalerted"),
        )

    def __str__(self) -> str:
        return self.id


class QueuedMessage(Message):
    """Gives the queue a page of its own."""

    class Meta:
        proxy = True
        verbose_name_plural = "queue"


class Effect(models.Model):
    """One append to a message's ledger."""

    message = models.TextField()
    entries = models.BinaryField(help_text="A list of ledger entries, encrypted.")

    class Meta:
        indexes = (models.Index(fields=["message"], name="effect_by_message"),)

    def __str__(self) -> str:
        return f"Ledger of {self.message}"
