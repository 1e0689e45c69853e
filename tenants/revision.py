"""A counter that tells every process when its in-memory snapshot is out of date."""

from typing import Any, TypeVar

from django.db import models, transaction

Row = TypeVar("Row", bound=models.Model)


class Installation(models.Model):
    """The one row about the installation as a whole."""

    revision = models.BigIntegerField(default=0)
    fingerprint = models.CharField(max_length=64, blank=True)

    class Meta:
        default_permissions = ()


def current() -> int:
    return Installation.objects.values_list("revision", flat=True).first() or 0


def bump() -> None:
    """Call this in the transaction of any change that the snapshot holds."""
    if not Installation.objects.update(revision=models.F("revision") + 1):
        Installation.objects.get_or_create(pk=1)
        bump()


class WatchedQuerySet(models.QuerySet[Row]):
    @transaction.atomic
    def update(self, **fields: Any) -> int:
        bump()
        return super().update(**fields)

    @transaction.atomic
    def delete(self) -> tuple[int, dict[str, int]]:
        bump()
        return super().delete()


class Watched(models.Model):
    """A model that the snapshot holds: saving, updating or deleting it bumps the revision.

    The bump comes first, so that writers always lock the counter before any row and cannot deadlock.
    """

    objects = WatchedQuerySet.as_manager()

    class Meta:
        abstract = True

    @transaction.atomic
    def save(self, **options: Any) -> None:
        bump()
        super().save(**options)

    @transaction.atomic
    def delete(self, *args: Any, **options: Any) -> tuple[int, dict[str, int]]:
        bump()
        return super().delete(*args, **options)
