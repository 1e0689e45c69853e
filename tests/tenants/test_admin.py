import re

import pytest
from django.contrib.auth.models import Permission

from tenants.directory import load_directory
from tenants.gate import Gate
from tenants.models import ConfigValue, Key, Tenant

pytestmark = pytest.mark.database

PAGES = "/admin/tenants"


@pytest.fixture
def acme(db):
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def token(admin_client, acme):
    """The address of a stored secret's page."""
    form = {"tenant": acme.pk, "name": "TOKEN", "value": "hunter2\r\nline two", "secret": "on"}
    assert admin_client.post(f"{PAGES}/configvalue/add/", form).status_code == 302
    return f"{PAGES}/configvalue/{ConfigValue.objects.get().pk}/change/"


def add_key(client, tenant, **fields):
    answer = client.post(f"{PAGES}/key/add/", {"tenant": tenant.pk, **fields})
    assert "no-store" in answer.headers["Cache-Control"]
    return re.search(r"fe_\w{10}_\w{40}", answer.text)[0]


def add_tenant(client, *targets):
    rules = {f"egress_rules-{number}-target": target for number, target in enumerate(targets)}
    counts = {"egress_rules-TOTAL_FORMS": len(targets), "egress_rules-INITIAL_FORMS": 0}
    return client.post(f"{PAGES}/tenant/add/", {"slug": "north", "enabled": "on", "retention_days": 7} | rules | counts)


def test_a_tenant_is_added_with_its_rules(admin_client):
    assert "no scheme, port or path" in add_tenant(admin_client, "https://billing.internal").text
    assert not Tenant.objects.exists()
    assert add_tenant(admin_client, "Billing.Internal", "10.0.0.0/8").status_code == 302
    assert load_directory().tenants["north"].egress.targets == {"billing.internal", "10.0.0.0/8"}


def test_a_rule_entered_twice_is_an_error_on_the_form(admin_client):
    assert "duplicate" in add_tenant(admin_client, "a.internal", "A.internal").text
    assert not Tenant.objects.exists()


def test_a_key_is_shown_once_and_works_until_it_is_revoked(admin_client, acme):
    key = add_key(admin_client, acme, name="<b>shop</b>", flows="orders, refunds", can=["read"])
    holder = Gate.identify(load_directory(), key)
    assert (holder.flows, holder.can) == ({"orders", "refunds"}, {"read"})

    row = Key.objects.get()
    for page in ("key/", f"key/{row.pk}/change/", f"key/{row.pk}/history/"):
        text = admin_client.get(f"{PAGES}/{page}").text
        assert row.prefix in text and key not in text and "<b>" not in text

    admin_client.post(f"{PAGES}/key/", {"action": "revoke", "_selected_action": [row.pk]})
    assert Gate.identify(load_directory(), key) is None


def test_a_key_can_be_narrowed_later(admin_client, acme):
    key = add_key(admin_client, acme, can=["publish"])
    admin_client.post(f"{PAGES}/key/{Key.objects.get().pk}/change/", {"flows": "orders", "can": "read"})
    holder = Gate.identify(load_directory(), key)
    assert (holder.flows, holder.can) == ({"orders"}, {"read"})


def test_a_new_key_delivers_if_nothing_is_chosen_but_an_old_one_does_not_gain_that(admin_client, acme):
    plain, reader = add_key(admin_client, acme), add_key(admin_client, acme, name="reader", can=["read"])
    page = admin_client.post(f"{PAGES}/key/{Key.objects.get(name='reader').pk}/change/", {})
    assert "Choose at least one" in page.text
    assert [Gate.identify(load_directory(), key).can for key in (plain, reader)] == [{"deliver"}, {"read"}]


def test_a_secret_is_never_shown_back_and_survives_a_save(admin_client, token):
    for page in (token, f"{PAGES}/configvalue/"):
        text = admin_client.get(page).text
        assert "TOKEN" in text and "hunter2" not in text
    assert admin_client.post(token, {"value": "", "secret": "on"}).status_code == 302
    assert load_directory().tenants["acme"].secrets == ("hunter2\nline two",)


def test_unticking_secret_does_not_reveal_it(admin_client, token):
    text = admin_client.post(token, {"value": ""}).text
    assert "Enter a new value" in text and "hunter2" not in text
    assert ConfigValue.objects.get().shown is None
    admin_client.post(token, {"value": "public"})
    assert ConfigValue.objects.get().shown == "public"


def test_a_value_from_the_environment_is_a_secret(admin_client, acme, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "hunter2")
    admin_client.post(f"{PAGES}/configvalue/add/", {"tenant": acme.pk, "name": "TOKEN", "from_env": "ACME_TOKEN"})
    assert load_directory().tenants["acme"].secrets == ("hunter2",)
    assert "hunter2" not in admin_client.get(f"{PAGES}/configvalue/").text


@pytest.mark.parametrize("page", ["tenants/tenant", "tenants/key", "tenants/configvalue", "auth/user"])
def test_staff_who_are_not_administrators_are_kept_out(client, admin_client, django_user_model, page):
    clerk = django_user_model.objects.create(username="clerk", is_staff=True)
    clerk.user_permissions.set(Permission.objects.all())
    client.force_login(clerk)
    for address in (f"/admin/{page}/", f"/admin/{page}/add/"):
        assert (client.get(address).status_code, admin_client.get(address).status_code) == (403, 200)
