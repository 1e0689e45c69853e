import pytest
from django.contrib.auth.models import User

from tenants.access import may
from tenants.models import ConfigValue, Member, Tenant

pytestmark = pytest.mark.database

PAGES = "/admin/tenants"


@pytest.fixture
def acme(db):
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def owner(client, acme):
    member = Member.objects.create(tenant=acme, user=User.objects.create(username="owner", is_staff=True), role="owner")
    client.force_login(member.user)
    return client


def test_an_owner_adds_a_user_whom_an_administrator_created(admin_client, owner, acme):
    form = {"tenant": acme.pk, "user": "night-shift", "role": "operator"}
    assert "There is no user of this name" in owner.post(f"{PAGES}/member/add/", form).text
    admin_client.post(
        "/admin/auth/user/add/", {"username": "night-shift", "password1": "x7!kq9zz", "password2": "x7!kq9zz"}
    )
    assert "night-shift" not in owner.get(f"{PAGES}/member/add/").text
    assert owner.post(f"{PAGES}/member/add/", form).status_code == 302
    assert "already exists" in owner.post(f"{PAGES}/member/add/", form).text
    user = User.objects.get(username="night-shift", is_staff=True)
    assert [may(user, acme, role) for role in ("viewer", "operator", "publisher")] == [True, True, False]


def test_an_owner_cannot_add_a_tenant_or_change_its_rules_or_limits(owner, acme):
    rule = acme.egress_rules.create(target="billing.internal")
    rules = {"TOTAL_FORMS": 2, "INITIAL_FORMS": 1, "0-id": rule.pk, "0-target": "10.0.0.0/8", "1-target": "10.0.0.1"}
    form = {"slug": "other", "retention_days": 999} | {f"egress_rules-{name}": value for name, value in rules.items()}
    assert "billing.internal" in owner.get(f"{PAGES}/tenant/{acme.pk}/change/").text
    assert owner.post(f"{PAGES}/tenant/{acme.pk}/change/", form).status_code == 302
    assert owner.post(f"{PAGES}/tenant/add/", form).status_code == 403
    assert owner.post(f"{PAGES}/tenant/{acme.pk}/delete/", {"post": "yes"}).status_code == 403
    stored = Tenant.objects.values_list("slug", "enabled", "retention_days", "egress_rules__target")
    assert list(stored) == [("acme", True, 30, "billing.internal")]


def test_an_owner_cannot_reach_the_servers_environment(owner, acme):
    owner.post(f"{PAGES}/configvalue/add/", {"tenant": acme.pk, "name": "MINE", "value": "1", "from_env": "PATH"})
    assert ConfigValue.objects.get().read() == "1"
    given = ConfigValue.objects.create(tenant=acme, name="GIVEN", from_env="PATH", secret=True)
    assert "PATH" in owner.get(f"{PAGES}/configvalue/{given.pk}/change/").text
    assert owner.post(f"{PAGES}/configvalue/{given.pk}/change/", {"from_env": "HOME"}).status_code == 403
