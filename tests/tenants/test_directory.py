import pytest
from django.db import IntegrityError
from django.utils import timezone

from tenants import revision
from tenants.directory import load_directory
from tenants.gate import Gate
from tenants.models import ConfigValue, Key, Tenant

pytestmark = [pytest.mark.django_db, pytest.mark.database]


def add_key(tenant, **fields):
    key = Key(tenant=tenant, **fields)
    key.generate()
    key.save()
    return key.text


def add_value(tenant, name, text, secret=False, **fields):
    value = ConfigValue(tenant=tenant, name=name, **fields)
    value.write(text, secret=secret)
    value.save()


def test_only_live_keys_of_enabled_tenants_identify_anyone():
    acme, closed = Tenant.objects.create(slug="acme"), Tenant.objects.create(slug="closed", enabled=False)
    live = add_key(acme, flows=["orders"], can=["read"])
    dead = [add_key(acme, revoked=timezone.now()), add_key(acme, expires=timezone.now()), add_key(closed)]

    directory = load_directory()
    holder = Gate.identify(directory, live)
    assert (holder.tenant, holder.flows, holder.can) == ("acme", {"orders"}, {"read"})
    assert [Gate.identify(directory, key) for key in dead] == [None] * 3


def test_an_unreadable_value_costs_only_itself(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "from outside")
    acme = Tenant.objects.create(slug="acme")
    add_value(acme, "URL", "https://a.example")
    add_value(acme, "TOKEN", "", secret=True, from_env="ACME_TOKEN")
    add_value(acme, "UNSET", "", from_env="ACME_UNSET")
    add_value(acme, "DAMAGED", "hunter2", secret=True)
    ConfigValue.objects.filter(name="DAMAGED").update(stored=b"junk")

    view = load_directory().tenants["acme"]
    assert view.config == {"URL": "https://a.example", "TOKEN": "from outside"}
    assert view.secrets == ("from outside",)
    assert view.unreadable.keys() == {"UNSET", "DAMAGED"}
    assert "from outside" not in repr(view)


def test_more_tenants_take_no_more_queries(django_assert_num_queries):
    for number in range(5):
        tenant = Tenant.objects.create(slug=f"t{number}")
        add_key(tenant)
        add_value(tenant, "A", "b")
    with django_assert_num_queries(4):
        assert len(load_directory().keys) == 5


@pytest.mark.parametrize(
    "change",
    [
        lambda tenant: tenant.save(),
        lambda tenant: tenant.delete(),
        lambda tenant: tenant.egress_rules.create(target="10.0.0.1"),
        lambda tenant: tenant.keys.update(revoked=timezone.now()),
        lambda tenant: tenant.keys.all().delete(),
    ],
)
def test_every_kind_of_change_moves_the_revision(change):
    tenant = Tenant.objects.create(slug="acme")
    add_key(tenant)
    before = revision.current()
    change(tenant)
    assert revision.current() > before


def test_a_change_that_fails_leaves_the_revision():
    Tenant.objects.create(slug="acme")
    before = revision.current()
    with pytest.raises(IntegrityError):
        Tenant.objects.create(slug="acme")
    assert revision.current() == before
