"""Who may do what in which tenant. Superusers are the installation's administrators, and hold every role."""

from typing import Any

from django.db.models import QuerySet

from tenants.models import Member, Role, Tenant


def is_administrator(user: Any) -> bool:
    return bool(user.is_active and user.is_superuser)


def tenant_ids(user: Any, role: str = Role.VIEWER) -> list[int]:
    """The tenants in which the user is a member with this role or a higher one. Administrators need no membership."""
    enough = Role.values[Role.values.index(role) :]
    if not user.is_active:
        return []
    # A user object lives for one request, and a page asks many times.
    if not hasattr(user, "tenant_roles"):
        user.tenant_roles = dict(Member.objects.filter(user=user).order_by().values_list("tenant_id", "role"))
    return [tenant for tenant, held in user.tenant_roles.items() if held in enough]


def visible_tenants(user: Any, role: str = Role.VIEWER) -> QuerySet[Tenant]:
    return Tenant.objects.all() if is_administrator(user) else Tenant.objects.filter(pk__in=tenant_ids(user, role))


def may(user: Any, tenant: Tenant | int, role: str) -> bool:
    return is_administrator(user) or (tenant if isinstance(tenant, int) else tenant.pk) in tenant_ids(user, role)


def may_somewhere(user: Any, role: str) -> bool:
    return is_administrator(user) or bool(tenant_ids(user, role))
