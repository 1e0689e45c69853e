from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator
from unfold.admin import TabularInline
from unfold.decorators import display

from tenants.access import is_administrator, may_somewhere
from tenants.audit import AuditEntry
from tenants.forms import ConfigValueForm, EgressRuleForm, KeyForm, MemberForm
from tenants.models import ConfigValue, EgressRule, Key, Member, Role, Tenant
from tenants.pages import TenantFilter, TenantScopedAdmin


class EgressRuleInline(TabularInline):
    model = EgressRule
    form = EgressRuleForm
    extra = 0
    hide_title = True
    verbose_name = "host or network"
    verbose_name_plural = "Private hosts and networks that its flows may call"

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True  # For whoever may see the tenant.

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request.user)

    has_add_permission = has_delete_permission = has_change_permission


@admin.register(Tenant)
class TenantAdmin(TenantScopedAdmin):
    tenant_path = "pk"
    list_display = ["slug", "enabled", "may_call", "retention_days"]
    list_filter = ["enabled"]
    search_fields = ["slug"]
    fields = ["slug", "enabled", "retention_days", "alert_flow"]
    fixed_fields = ("slug",)
    inlines = [EgressRuleInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tenant]:
        return super().get_queryset(request).prefetch_related("egress_rules")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request.user)

    has_delete_permission = has_add_permission

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        fixed = super().get_readonly_fields(request, obj)
        return fixed if is_administrator(request.user) else (*fixed, "enabled", "retention_days")

    def get_list_display(self, request: HttpRequest) -> list[str]:
        return [*self.list_display, "links"] if may_somewhere(request.user, Role.OWNER) else self.list_display

    @display(description="May call")
    def may_call(self, tenant: Tenant) -> str:
        return ", ".join(["public hosts", *(rule.target for rule in tenant.egress_rules.all())])

    @display(description="Go to")
    def links(self, tenant: Tenant) -> str:
        return format_html(
            '<a class="text-link" href="{0}?{2}">Keys</a> · <a class="text-link" href="{1}?{2}">Config</a> · '
            '<a class="text-link" href="{3}?{2}">Members</a>',
            reverse("admin:tenants_key_changelist"),
            reverse("admin:tenants_configvalue_changelist"),
            f"tenant__id__exact={tenant.pk}",
            reverse("admin:tenants_member_changelist"),
        )


@admin.register(Member)
class MemberAdmin(TenantScopedAdmin):
    view_role = Role.OWNER
    list_display = ["user", "tenant", "role"]
    list_filter = [("tenant", TenantFilter), "role"]
    list_select_related = ["tenant", "user"]
    search_fields = ["user__username"]
    form = MemberForm
    fields = ["tenant", "user", "role"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["role"] if obj else self.fields


@admin.register(Key)
class KeyAdmin(TenantScopedAdmin):
    view_role = Role.OWNER
    form = KeyForm
    list_display = ["key", "tenant", "status", "serves", "abilities", "expires", "created"]
    list_filter = [("tenant", TenantFilter)]
    list_select_related = ["tenant"]
    search_fields = ["name", "prefix"]
    fields = ["tenant", "name", "flows", "can", "expires"]
    fixed_fields = ("tenant",)
    actions = ["revoke"]

    @display(description="Key", ordering="name")
    def key(self, key: Key) -> str:
        return str(key)

    @display(description="State", label={"active": "success", "expired": "warning", "revoked": "danger"})
    def status(self, key: Key) -> str:
        return key.state

    @display(description="Flows")
    def serves(self, key: Key) -> str:
        return ", ".join(key.flows) or "all"

    @display(description="Can")
    def abilities(self, key: Key) -> str:
        return ", ".join(key.can)

    @admin.action(description="Revoke selected keys", permissions=["change"])
    def revoke(self, request: HttpRequest, keys: QuerySet[Key]) -> None:
        active = list(keys.filter(revoked=None))
        keys.filter(revoked=None).update(revoked=timezone.now())
        for key in active:
            self.log_change(request, key, "Revoked.")
        self.message_user(request, f"Keys revoked: {len(active)}.")

    def save_model(self, request: HttpRequest, key: Key, form: KeyForm, change: bool) -> None:
        if change:
            # Saving every field could undo a revocation made in the meantime.
            key.save(update_fields=form.changed_data)
        else:
            key.generate()
            key.save()

    def response_add(self, request: HttpRequest, key: Key, post_url_continue: str | None = None) -> HttpResponse:
        """Shows the key in this very answer: a message after a redirect would be stored in a cookie or the session."""
        context = {**self.admin_site.each_context(request), "title": "The new key", "opts": self.opts, "key": key}
        return TemplateResponse(request, "admin/tenants/key/created.html", context)


@admin.register(ConfigValue)
class ConfigValueAdmin(TenantScopedAdmin):
    view_role = Role.OWNER
    form = ConfigValueForm
    list_display = ["name", "tenant", "content", "updated"]
    list_filter = [("tenant", TenantFilter), "secret"]
    list_select_related = ["tenant"]
    search_fields = ["name"]
    fields = ["tenant", "name", "value", "secret", "from_env"]
    fixed_fields = ("tenant", "name")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """The server's environment is the administrators': an owner cannot point a value at it, or unmask one."""
        return is_administrator(request.user) if obj and obj.from_env else super().has_change_permission(request, obj)

    has_delete_permission = has_change_permission

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        if is_administrator(request.user):
            return self.fields
        return ["tenant", "name", "from_env"] if obj and obj.from_env else ["tenant", "name", "value", "secret"]

    @display(description="Value")
    def content(self, value: ConfigValue) -> str:
        if value.from_env:
            return f"from the environment: {value.from_env}"
        return "•••••••• (secret)" if value.secret else Truncator(value.shown or "").chars(80)


@admin.register(AuditEntry)
class AuditEntryAdmin(TenantScopedAdmin):
    view_role = Role.OWNER
    list_display = ["when", "slug", "actor", "via", "action", "subject", "summary"]
    list_filter = [("tenant", TenantFilter)]
    search_fields = ["actor", "action", "subject", "detail"]
    fields = ["when", "slug", "actor", "via", "action", "subject", "detail"]
    readonly_fields = ["when"]
    sortable_by = ()
    actions = None
    show_full_result_count = False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_add_permission = has_delete_permission = has_change_permission

    @display(description="Time (UTC)")
    def when(self, entry: AuditEntry) -> str:
        return f"{entry.time:%Y-%m-%d %H:%M:%S}"

    @display(description="Detail")
    def summary(self, entry: AuditEntry) -> str:
        return Truncator(entry.detail).chars(80)
