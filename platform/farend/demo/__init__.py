"""What `farend up --demo` adds: a tenant, a key, the example flows, and a receiver that plays every far end."""

import secrets
import shlex
from urllib.parse import urlsplit

from django.conf import settings
from django.core.management import CommandError
from django.db import transaction

from farend.demo.connectors import add_connectors
from farend.demo.receiver import HOST, start_receiver
from flows.checking.batch import Refused, rendered_findings
from flows.checking.checks import Publisher
from flows.checking.sources import from_paths
from flows.models.flow import Flow
from flows.publishing.publish import publish
from tenants.gate import key_digest
from tenants.models import ConfigValue, EgressRule, Key, Tenant

TENANT = "demo"
FAR_ENDS = {
    "BILLING_URL": "/billing",
    "ERP_URL": "/erp",
    "HR_URL": "/hr",
    "PAYROLL_URL": "/payroll",
    "LEDGER_URL": "/ledger",
    "CARRIER_URL": "/carrier",
    "SHOP_URL": "/shop",
    "ALERT_URL": "/alerts",
}
READING = '{"messageId":"a1","id":"M7","reading":{"value":12.50},"customer":{"name":"Ioana"}}'


def install(base_url: str) -> list[str]:
    """Add what is missing, keep what a person has changed since, and give the lines that tell how to try it."""
    with transaction.atomic():
        tenant, _ = Tenant.objects.get_or_create(slug=TENANT)
        EgressRule.objects.get_or_create(tenant=tenant, target=HOST)
        receiver_url = _start_far_ends(tenant)
        add_connectors(tenant, receiver_url)
        key = _key(tenant)
        if _read(tenant, "SHOP_SECRET") is None:
            _write(tenant, "SHOP_SECRET", secrets.token_hex(16), secret=True)
    _publish_examples(tenant)
    curl = ["curl", f"{base_url}/in/{TENANT}/readings", "-H", f"Authorization: Bearer {key}"]
    curl += ["-H", "Content-Type: application/json", "-d", READING]
    return [
        f"The demo's receiver, at {receiver_url}, prints here what it is sent. Try:",
        "",
        f"  {shlex.join(curl)}",
        "",
        f"Then open the delivery at {base_url}/admin/flows/delivery/",
        "A second request with the same messageId gets the same answer, and reaches no receiver.",
    ]


def _start_far_ends(tenant: Tenant) -> str:
    previous = _read(tenant, "DEMO_RECEIVER") or ""
    url = start_receiver(urlsplit(previous).port or 0)
    _write(tenant, "DEMO_RECEIVER", url)
    for name, path in FAR_ENDS.items():
        if _read(tenant, name) in (None, previous + path):
            _write(tenant, name, url + path)
    return url


def _key(tenant: Tenant) -> str:
    """Keys are stored as digests. This one is kept as a secret too, so that every start prints the same line."""
    text = _read(tenant, "DEMO_KEY")
    if text and any(key.state == "active" for key in tenant.keys.filter(digest=key_digest(text))):
        return text
    key = Key(tenant=tenant, name="demo")
    text = key.generate()
    key.save()
    _write(tenant, "DEMO_KEY", text, secret=True)
    return text


def _publish_examples(tenant: Tenant) -> None:
    known = set(Flow.objects.filter(tenant=tenant).values_list("name", flat=True))
    examples = from_paths([settings.FAREND_EXAMPLES])
    try:
        publish([file for file in examples if not (file.identity and file.identity.name in known)], Publisher("demo"))
    except Refused as refusal:
        raise CommandError(f"an example was refused: {'; '.join(rendered_findings(refusal.candidates))}") from refusal


def _read(tenant: Tenant, name: str) -> str | None:
    value = tenant.config_values.filter(name=name).first()
    return value.read() if value else None


def _write(tenant: Tenant, name: str, text: str, *, secret: bool = False) -> None:
    value = tenant.config_values.filter(name=name).first() or ConfigValue(tenant=tenant, name=name)
    value.write(text, secret=secret)
    value.save()
