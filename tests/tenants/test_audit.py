import io

import pytest
from django.core.management import call_command
from django.db import transaction

from tenants.audit import AuditEntry, operator_name
from tenants.models import Key, Member, Role, Tenant

pytestmark = pytest.mark.database

PAGE = "/admin/tenants/auditentry/"


@pytest.fixture
def acme(db):
    return Tenant.objects.create(slug="acme")


def trail(*columns, **filters):
    return list(AuditEntry.objects.filter(**filters).order_by("id").values_list(*columns))


def test_commands_are_recorded_once_and_without_values(acme, monkeypatch):
    monkeypatch.setattr("tenants.management.base.require_installation", lambda: None)
    for line in (
        "config set acme TOKEN hunter2",
        "config set acme TOKEN hunter2",
        "config set acme TOKEN hunter3 --secret",
        "config unset acme TOKEN",
        "tenant allow acme billing.internal",
        "tenant disallow acme billing.internal",
        "tenant disable acme",
    ):
        call_command(*line.split(), stdout=io.StringIO())

    assert trail("action", "subject", "detail", actor=operator_name(), via="command") == [
        ("config.added", "TOKEN", ""),
        ("config.changed", "TOKEN", "value, secret: yes"),
        ("config.removed", "TOKEN", ""),
        ("egress_rule.added", "billing.internal", "target: billing.internal"),
        ("egress_rule.removed", "billing.internal", ""),
        ("tenant.changed", "acme", "enabled: no"),
    ]


def test_the_admin_records_its_user(acme, admin_client, django_user_model):
    admin_client.post("/admin/tenants/key/add/", {"tenant": acme.pk, "name": "gateway", "can": "read"})
    admin_client.post("/admin/tenants/key/", {"action": "revoke", "_selected_action": Key.objects.get().pk})
    member = Member.objects.create(tenant=acme, user=django_user_model.objects.create(username="leaver"))
    admin_client.post(f"/admin/auth/user/{member.user.pk}/delete/", {"post": "yes"})

    added, revoked, removed = trail("action", "detail", actor="admin", via="admin")
    assert added == ("key.added", "name: gateway, can: read")
    assert revoked[1].startswith("revoked: 2") and removed[0] == "member.removed"


def test_a_change_that_is_rolled_back_leaves_no_entry(acme):
    with transaction.atomic():
        acme.egress_rules.create(target="billing.internal")
        transaction.set_rollback(True)
    assert trail("action") == [("tenant.added",)]


def test_owners_read_only_their_own_trail_and_nobody_edits_it(acme, client, admin_client, django_user_model):
    acme.egress_rules.create(target="earlier.internal")
    acme.delete()
    namesake = Tenant.objects.create(slug="acme")
    namesake.egress_rules.create(target="later.internal")
    owner = django_user_model.objects.create(username="owner", is_staff=True)
    Member.objects.create(tenant=namesake, user=owner, role=Role.OWNER)
    client.force_login(owner)

    assert "later.internal" in client.get(PAGE).text and "earlier.internal" not in client.get(PAGE).text
    assert "earlier.internal" in admin_client.get(PAGE).text
    entry = f"{PAGE}{AuditEntry.objects.last().pk}"
    assert admin_client.get(f"{entry}/change/").status_code == 200
    assert {admin_client.post(f"{entry}/{page}/", {"post": "yes"}).status_code for page in ("change", "delete")} == {
        403
    }
