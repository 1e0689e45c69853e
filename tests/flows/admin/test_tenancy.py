"""Walks every address of the admin, as the URL conf lists them."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.contrib.messages import get_messages
from django.db import transaction
from django.utils.html import escape

from flows.models import DeadLetter, FarEnd, Flow, QueuedMessage
from tenants.models import Key, Member, Role, Tenant
from tests.flows.admin.tenancy import addresses, everything_stored, forms, lookups, populate

MARKUP = "<img src=x onerror=alert(1)>"
ACTIONS = [
    (DeadLetter, "/decide/", "operator"),
    (DeadLetter, "/bulk/", "operator"),
    (DeadLetter, "/group/", "operator"),
    (QueuedMessage, "/act/", "operator"),
    (FarEnd, "/try/", "operator"),
    (Flow, "/pause/", "operator"),
    (Flow, "/move/", "publisher"),
    (Flow, "/add/", "publisher"),
    (Key, "/key/", "owner"),
    (Member, "/change/", "owner"),
]


@pytest.fixture
def theirs(db, tmp_path):
    return populate("northgrid", "zebra", "zebra", tmp_path / "theirs")


@pytest.fixture
def ours(db, tmp_path):
    return populate("acme", "plain", MARKUP, tmp_path / "ours")


def log_in(client, **roles):
    user = User.objects.create(username="stranger", is_staff=True)
    # Django's own permissions must count for nothing.
    user.user_permissions.set(Permission.objects.all())
    for slug, role in roles.items():
        Member.objects.create(tenant=Tenant.objects.get(slug=slug), user=user, role=role)
    client.force_login(user)


def become(role):
    Member.objects.filter(user__username="stranger").update(role=role)


def shown(answer):
    assert answer.status_code < 500
    # Or the next page would repeat what this request asked for.
    notice = answer.client.cookies.pop("messages", None)
    notices = " ".join(map(str, get_messages(answer.wsgi_request))) if notice else ""
    body = b"".join(answer.streaming_content) if answer.streaming else answer.content
    return f"{answer.headers} {escape(notices)} {body.decode()}"


def pages(client, rows):
    for address, model in addresses(rows):
        if model and f"/{rows[model].pk}/" in address:
            queries = ["", "download=received"] if address.endswith("/change/") else [""]
        else:
            queries = lookups(rows, model, adding=address.endswith("/add/"))
        for query in queries:
            yield model, f"{address}?{query}", shown(client.get(f"{address}?{query}"))


def posts(client, rows):
    for address, model in addresses(rows):
        for query, fields in forms(rows, model):
            yield model, f"{address}?{query}", shown(client.post(f"{address}?{query}", fields))


def test_no_role_finds_or_changes_anything_of_another_tenant(client, theirs, ours):
    log_in(client, acme="viewer")
    for role in Role.values:
        become(role)
        before = everything_stored()
        for _, address, text in pages(client, theirs):
            for sign in ("zebra", "northgrid", theirs[DeadLetter].id):
                assert sign not in text or sign in address, (role, address)
        for _, address, text in posts(client, theirs):
            assert "zebra" not in text or "zebra" in address, (role, address)
        assert everything_stored() == before


@pytest.mark.database
def test_a_role_in_one_tenant_gives_no_power_in_another(client, theirs, ours):
    log_in(client, acme="owner", northgrid="viewer")
    before = everything_stored()
    for _, address, text in posts(client, theirs):
        assert theirs[Key].prefix not in text, address
    assert everything_stored() == before


@pytest.mark.database
def test_the_same_walk_reaches_a_tenants_own_rows_and_their_markup_stays_text(client, ours):
    log_in(client, acme="owner")
    reached, escaped = set(), 0
    for model, address, text in pages(client, ours):
        assert MARKUP not in text or "attachment" in text, address
        escaped += "&lt;img" in text
        reached |= {model} if "plain" in text else set()
    assert reached == {None, *admin.site._registry} - {User}
    assert escaped > 10


@pytest.mark.database
def test_an_action_takes_its_role_and_no_lower_one(client, ours):
    log_in(client, acme="viewer")
    for model, ending, least in ACTIONS:
        [address] = [address for address, of in addresses(ours) if of is model and address.endswith(ending)]
        for role in (Role.values[Role.values.index(least) - 1], least):
            become(role)
            with transaction.atomic():
                before = everything_stored()
                for query, fields in forms(ours, model):
                    client.post(f"{address}?{query}", fields)
                assert (everything_stored() != before) == (role == least), (role, address)
                transaction.set_rollback(True)
