"""Reads tenants and keys into the values that the gate works on."""

from django.conf import settings

from tenants.egress import EgressRules
from tenants.gate import Directory, KeyView, TenantView
from tenants.models import Key, Tenant, UnreadableValue

__all__ = ["Directory", "KeyView", "TenantView", "load_directory", "view_of"]


def load_directory() -> Directory:
    tenants = Tenant.objects.prefetch_related("config_values", "egress_rules")
    keys = Key.objects.filter(revoked=None, tenant__enabled=True).values_list(
        "digest", "prefix", "tenant__slug", "flows", "can", "expires"
    )
    return Directory(
        {tenant.slug: view_of(tenant) for tenant in tenants},
        {
            bytes(digest): KeyView(
                prefix, slug, frozenset(flows), frozenset(can), expires.timestamp() if expires else None
            )
            for digest, prefix, slug, flows, can, expires in keys
        },
    )


def view_of(tenant: Tenant) -> TenantView:
    config, secrets, unreadable = {}, [], {}
    for value in tenant.config_values.all():
        try:
            config[value.name] = value.read()
        except UnreadableValue as error:
            unreadable[value.name] = str(error)
        else:
            if value.secret and config[value.name]:
                secrets.append(config[value.name])
    egress = EgressRules(tenant.slug, (rule.target for rule in tenant.egress_rules.all()))
    return TenantView(
        *(tenant.pk, tenant.slug, tenant.enabled, tenant.retention_days, egress, config, tuple(secrets), unreadable),
        folder=settings.FAREND_FILES / tenant.slug,
    )
