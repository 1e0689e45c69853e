"""The audit trail: who changed what. An entry commits together with the change that it tells of."""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

from django.apps import apps
from django.db import models, transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from tenants.revision import Watched, WatchedQuerySet, bump

Row = TypeVar("Row", bound="Audited")
SYSTEM = ("Farend", "system")
_actor: ContextVar[tuple[str | Callable[[], str], str]] = ContextVar("actor", default=SYSTEM)


class AuditEntry(models.Model):
    """One change. It keeps the tenant's name, so that it outlives the tenant without passing to a namesake."""

    time = models.DateTimeField(default=timezone.now)
    tenant = models.ForeignKey("tenants.Tenant", models.SET_NULL, null=True, related_name="audit_entries")
    slug = models.TextField("tenant")
    actor = models.TextField("who")
    via = models.TextField(help_text="command, admin, api or system")
    action = models.TextField()
    subject = models.TextField()
    flow = models.TextField(blank=True)
    detail = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ()
        verbose_name_plural = "audit trail"

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"

    @classmethod
    def matching(cls, flow: str = "", actor: str = "", action: str = "") -> models.QuerySet["AuditEntry"]:
        """`action` may be just the start of one."""
        wanted = {"flow": flow, "actor": actor, "action__startswith": action}
        return cls.objects.filter(**{lookup: text for lookup, text in wanted.items() if text})

    def describe(self) -> dict[str, Any]:
        told = ("actor", "via", "action", "subject", "flow", "detail")
        return {"id": self.pk, "time": self.time, "tenant": self.slug, **{name: getattr(self, name) for name in told}}


@contextmanager
def acting(name: str | Callable[[], str], via: str) -> Iterator[None]:
    """What is changed meanwhile goes down to this name."""
    token = _actor.set((name, via))
    try:
        yield
    finally:
        _actor.reset(token)


def middleware(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def as_the_user(request: HttpRequest) -> HttpResponse:
        with acting(lambda: request.user.get_username(), "admin"):
            return respond(request)

    return as_the_user


def operator_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return f"user {os.getuid()}"


def actor() -> str:
    name = _actor.get()[0]
    return name if isinstance(name, str) else name()


def entry(tenant: Any, action: str, subject: str, detail: str = "", flow: str = "") -> AuditEntry:
    """Not yet saved. `tenant` is a Tenant or its slug."""
    slug, via = str(tenant), _actor.get()[1]
    if isinstance(tenant, str):
        tenant = apps.get_model("tenants", "Tenant").objects.filter(slug=slug).first()
    told = {"action": action, "subject": subject, "detail": detail, "flow": flow}
    return AuditEntry(tenant=tenant, slug=slug, actor=actor(), via=via, **told)


def record(tenant: Any, action: str, subject: str, detail: str = "", flow: str = "") -> None:
    """Call this in the transaction of the change."""
    entry(tenant, action, subject, detail, flow).save()


class AuditedQuerySet(WatchedQuerySet[Row]):
    @transaction.atomic
    def update(self, **fields: Any) -> int:
        bump()  # Nobody else changes the rows between the two readings.
        before = {row.pk: row for row in self.all()}
        count = super().update(**fields)
        for row in self.model._base_manager.filter(pk__in=before):
            row.record_change(before[row.pk])
        return count

    @transaction.atomic
    def delete(self) -> tuple[int, dict[str, int]]:
        bump()
        for row in self.all():
            row.record("removed")
        return super().delete()


class Audited(Watched):
    """A model whose changes are recorded, however they are made. Only the values of `told` fields are written down."""

    audit_name: ClassVar[str]
    told: ClassVar[tuple[str, ...]] = ()
    untold: ClassVar[tuple[str, ...]] = ()

    objects: ClassVar[Any] = AuditedQuerySet.as_manager()

    class Meta:
        abstract = True

    @transaction.atomic
    def save(self, **options: Any) -> None:
        bump()
        stored = type(self)._base_manager
        before = stored.filter(pk=self.pk).first()
        super().save(**options)
        if before is None:
            self.record("added", ", ".join(self._tell(name) for name in self.told if getattr(self, name)))
        else:
            stored.get(pk=self.pk).record_change(before)

    @transaction.atomic
    def delete(self, *args: Any, **options: Any) -> tuple[int, dict[str, int]]:
        bump()
        self.record("removed")
        return super().delete(*args, **options)

    def audited_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self.told, *self.untold)}

    def record_change(self, before: "Audited") -> None:
        old, new = before.audited_values(), self.audited_values()
        if changed := [name for name in new | old if old.get(name) != new.get(name)]:
            self.record("changed", ", ".join(self._tell(name) if name in self.told else name for name in changed))

    def record(self, verb: str, detail: str = "") -> None:
        record(getattr(self, "tenant", self), f"{self.audit_name}.{verb}", str(self), detail)

    def _tell(self, name: str) -> str:
        value = getattr(self, name)
        if isinstance(value, bool):
            value = "yes" if value else "no"
        return f"{name}: {(' '.join(value) if isinstance(value, list) else value) or 'none'}"
