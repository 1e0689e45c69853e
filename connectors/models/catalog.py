"""The installation's own catalog."""

from typing import Any

from django.db import models


class Artifact(models.Model):
    """One version of a connector or a filter package. With a tenant, nobody else can see it."""

    tenant = models.ForeignKey("tenants.Tenant", null=True, blank=True, on_delete=models.CASCADE, related_name="+")
    namespace = models.CharField(max_length=63)
    version = models.CharField(max_length=40)
    digest = models.CharField(max_length=64, help_text="SHA-256 of the manifest or package, in canonical form.")
    bundle = models.BinaryField(help_text="The manifest or package, its bindings and their files.")
    author = models.CharField(max_length=200)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "catalog entry"
        verbose_name_plural = "catalog"
        constraints = (
            models.UniqueConstraint(fields=["tenant", "namespace", "version"], name="one_private_artifact"),
            models.UniqueConstraint(
                fields=["namespace", "version"], condition=models.Q(tenant=None), name="one_shared_artifact"
            ),
        )

    def __str__(self) -> str:
        return f"{self.namespace} {self.version}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("An entry of the catalog never changes. Add a new version.")
        super().save(*args, **kwargs)
