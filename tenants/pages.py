"""What every admin page inherits: either it is the administrators', or each of its rows belongs to a tenant."""

from functools import reduce
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from tenants.access import is_administrator, may, may_somewhere, tenant_ids, visible_tenants
from tenants.models import Role, Tenant


class SuperuserAdmin(ModelAdmin):
    """Pages for the installation's administrators alone, whatever permissions other users have been given."""

    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request.user)

    has_view_permission = has_add_permission = has_change_permission = has_delete_permission = has_module_permission


class TenantScopedAdmin(ModelAdmin):
    """Pages that show a member the rows of their own tenants, and no sign of any other."""

    tenant_path = "tenant"  # From a row to its tenant, as in a filter.
    view_role: str = Role.VIEWER
    change_role: str = Role.OWNER
    fixed_fields: tuple[str, ...] = ()  # Chosen when a row is added, and never changed.

    def narrow(self, request: HttpRequest, rows: QuerySet[Any], role: str) -> QuerySet[Any]:
        """The rows in whose tenant the user holds the role. An action calls this: its selection may span tenants."""
        if is_administrator(request.user):
            return rows
        return rows.filter(**{f"{self.tenant_path}__in": tenant_ids(request.user, role)})

    def holds(self, request: HttpRequest, role: str, row: Any = None) -> bool:
        """Whether the user holds the role in the row's tenant or, without a row, in any."""
        if row is None or is_administrator(request.user):
            return may_somewhere(request.user, role)
        *steps, last = self.tenant_path.split("__")
        return may(request.user, reduce(getattr, steps, row).serializable_value(last), role)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return self.narrow(request, super().get_queryset(request), self.view_role)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.holds(request, self.view_role, obj)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.holds(request, self.change_role, obj)

    has_module_permission = has_view_permission
    has_add_permission = has_delete_permission = has_change_permission

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return (*self.readonly_fields, *self.fixed_fields) if obj else tuple(self.readonly_fields)

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.related_model is Tenant:
            kwargs["queryset"] = visible_tenants(request.user, self.change_role)
        return super().formfield_for_foreignkey(db_field, request, **kwargs)


class TenantFilter(admin.RelatedFieldListFilter):
    """For `list_filter = [("tenant", TenantFilter)]`. Django's own filter would name every tenant."""

    def field_choices(self, field: Any, request: HttpRequest, model_admin: Any) -> list[tuple[Any, Any]]:
        return list(visible_tenants(request.user, model_admin.view_role).values_list("pk", "slug"))

    def has_output(self) -> bool:
        # Django ignores the choice of a filter that it does not show.
        return bool(self.lookup_val) or super().has_output()
