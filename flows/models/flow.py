"""A flow, and the immutable versions that it was published as."""

from typing import Any

from django.db import models


class Flow(models.Model):
    """A name within a tenant, and the version that answers to it now."""

    tenant = models.ForeignKey("tenants.Tenant", on_delete=models.PROTECT, related_name="flows")
    name = models.CharField(max_length=200)
    live = models.ForeignKey(
        "FlowVersion", null=True, blank=True, on_delete=models.PROTECT, related_name="+", verbose_name="live version"
    )
    canary = models.ForeignKey("FlowVersion", null=True, blank=True, on_delete=models.PROTECT, related_name="+")
    canary_percent = models.PositiveSmallIntegerField(default=0)
    canary_since = models.FloatField(default=0)
    canary_note = models.TextField(blank=True, default="", help_text="Why the last canary was withdrawn.")
    paused = models.BooleanField(default=False, help_text="It accepts messages, but its queue rests.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["tenant", "name"], name="one_flow_per_name"),)

    def __str__(self) -> str:
        return f"{self.tenant.slug}/{self.name}"


class FlowVersion(models.Model):
    """One publication of a flow, with all that is needed to compile it again to the same program."""

    flow = models.ForeignKey(Flow, on_delete=models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    source = models.TextField()
    digest = models.CharField(max_length=64, help_text="SHA-256 of the source, its files and the included libraries.")
    pins = models.JSONField(default=dict, help_text="The version number of each included library.")
    checked_against = models.JSONField(
        default=dict, help_text="The version number of each other flow that the checks read. Calls go to the live one."
    )
    calls = models.JSONField(default=list, help_text="The flows that it calls, forks or hands a timeout to.")
    replaced = models.ForeignKey(
        "self", null=True, blank=True, on_delete=models.PROTECT, related_name="+", help_text="Where a rollback leads."
    )
    author = models.CharField(max_length=200)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "version"
        constraints = (models.UniqueConstraint(fields=["flow", "number"], name="one_version_per_number"),)

    def __str__(self) -> str:
        return f"{self.flow} v{self.number}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("A published version never changes. Publish a new one.")
        super().save(*args, **kwargs)

    def describe(self) -> dict[str, Any]:
        return {
            "version": self.number,
            "live": self.pk == self.flow.live_id,
            "canary": self.flow.canary_percent if self.pk == self.flow.canary_id else None,
            "published": self.created,
            "author": self.author,
            "digest": self.digest,
            "includes": self.includes,
        }

    @property
    def includes(self) -> list[str]:
        return [f"{name} v{number}" for name, number in self.pins.items()]


class VersionFile(models.Model):
    """A schema, stylesheet or other file that a version names, as it was at publication."""

    version = models.ForeignKey(FlowVersion, on_delete=models.CASCADE, related_name="files")
    name = models.CharField(max_length=1000)
    content = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["version", "name"], name="one_file_per_name"),)

    def __str__(self) -> str:
        return self.name
