"""Small tables that say how the installation is doing, so that nobody has to count the journal."""

from django.db import models

MINUTE, HOUR, DAY = 60, 3600, 86400
# How many rollups of each span the dashboard shows. Older ones are pruned.
SLOTS = {MINUTE: 60, HOUR: 24, DAY: 30}
FOREVER = 0
ALL_TENANTS = ""
# A rollup's `bucket` is the index of the first of these that its deliveries took no longer than, in seconds.
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)


class Rollup(models.Model):
    """Deliveries of one outcome and about one duration.

    With a `span` of seconds they are a tenant's, or ALL_TENANTS', from `start` on. FOREVER they are one flow's.
    """

    span = models.IntegerField()
    tenant = models.TextField()
    start = models.FloatField()
    flow = models.TextField()
    outcome = models.TextField()
    bucket = models.IntegerField()
    count = models.BigIntegerField()
    seconds = models.FloatField()

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["span", "tenant", "start", "flow", "outcome", "bucket"], name="one_rollup_per_bucket"
            ),
        )

    def __str__(self) -> str:
        return f"{self.count} x {self.outcome}"


class Heartbeat(models.Model):
    """When a process last said that it runs a role, on the database's clock."""

    process = models.TextField()
    role = models.TextField()
    seen = models.FloatField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["process", "role"], name="one_heartbeat_per_role"),)

    def __str__(self) -> str:
        return f"{self.role} in {self.process}"
