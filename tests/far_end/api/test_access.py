import re

import pytest

from flows.api.urls import urlpatterns
from tests.far_end.api.client import Api, furnish, sending
from tests.far_end.receiver import Receiver

pytestmark = pytest.mark.database

ROUTES = [
    (method, str(pattern.pattern), view)
    for pattern in urlpatterns
    if (view := getattr(pattern.callback, "cls", None))
    for method in ("GET", "POST", "PUT", "DELETE")
    if hasattr(view, method.lower())
]


@pytest.fixture(scope="module")
def owner(installation):
    with Receiver() as receiver:
        tenant = installation.tenant(receiver)
        names = furnish(tenant, receiver)
        yield Api.of(tenant), names
        installation.run("tenant", "disable", tenant.slug)


def walk(api, names, **changed):
    """Every route's answer, by its method and pattern."""
    return {
        (method, route): api.ask(method, "/" + re.sub(r"<\w+:(\w+)>", r"{\1}", route).format(**names | changed))
        for method, route, _ in ROUTES
    }


@pytest.fixture(autouse=True)
def nothing_changes(owner):
    api, _ = owner
    before = api.all("audit")
    yield
    assert [entry for entry in api.all("audit") if entry["via"] == "api" and entry not in before] == []
    assert len(api.all("dead-letters")) == 1


def test_only_the_schema_is_outside_the_walk():
    assert {str(each.pattern) for each in urlpatterns} - {route for _, route, _ in ROUTES} == {"api/v1/schema"}


def test_the_owner_finds_something_behind_every_route_that_reads(owner):
    answers = walk(Api.of(owner[0].tenant, "read"), owner[1])
    for (method, route), answer in answers.items():
        assert answer.status_code == (200 if method == "GET" else 403), route
        assert route.endswith("/export") or answer.json().get("results", True), route
    assert all(entry["flow"] for entry in answers["GET", "api/v1/tenants/<slug:tenant>/audit"].json()["results"])


def test_a_key_that_only_delivers_gets_nothing(owner):
    api, names = owner
    assert {answer.status_code for answer in walk(Api(api.tenant, api.tenant.key), names).values()} == {403}


def test_no_key_a_wrong_one_and_a_revoked_one_get_nothing(owner):
    api, names = owner
    revoked = Api.of(api.tenant).key
    api.tenant.installation.run("key", "revoke", revoked)
    for key in ("", api.key[:-4] + "zzzz", revoked):
        answers = walk(Api(api.tenant, key), names).values()
        assert {(each.status_code, each.headers["WWW-Authenticate"]) for each in answers} == {(401, "Bearer")}


def test_another_tenants_key_gets_nothing_in_either_tenant(owner, tenant):
    api, names = owner
    stranger = Api.of(tenant)
    theirs, absent = walk(stranger, names), walk(stranger, names, tenant="nobody")
    assert [each["slug"] for each in theirs["GET", "api/v1/tenants"].json()["results"]] == [tenant.slug]
    for (method, route), answer in theirs.items():
        if "<" in route:
            assert (answer.status_code, answer.text) == (403, absent[method, route].text), route
    for (_, route), answer in walk(stranger, names, tenant=tenant.slug).items():
        assert not re.search(rf"orders|asking|{names['id']}|{names['tenant']}\b", answer.text), route
        assert not answer.is_success or route.count("<") < 2, route
    for route in ("publish", "dry-run", "compare"):
        [finding] = stranger.post(route, api.upload(sending("orders")), 422)["findings"]
        assert "may not publish for the tenant" in finding["message"]


def test_a_key_limited_to_one_flow_sees_no_other(owner):
    api, names = owner
    limited = Api.of(api.tenant, "read,publish,operate,configure", "--flow", "other")
    for (_, route), answer in walk(limited, names).items():
        assert not re.search(f"orders|asking|later|127.0.0.1|main|{names['id']}", answer.text), route
        assert not answer.is_success or route.count("<") < 2, route
    assert [flow["name"] for flow in limited.all("flows")] == ["other"]
    assert limited.all("journal?flow=orders") == limited.all(f"journal?key={names['id']}") == []
    for route in ("publish", "dry-run", "compare"):
        [finding] = limited.post(route, api.upload(sending("orders")), 422)["findings"]
        assert "may not publish the flow `orders`" in finding["message"]


def test_a_key_that_only_publishes_reads_nothing(owner):
    api, names = owner
    allowed = {
        route.rpartition("/")[2]
        for (_, route), answer in walk(Api.of(api.tenant, "publish"), names, flow="absent").items()
        if answer.status_code != 403
    }
    assert allowed == {"tenants", "<slug:tenant>", "publish", "promote", "rollback", "unpublish"}


def test_a_disabled_tenants_key_gets_nothing(tenant):
    api = Api.of(tenant)
    tenant.installation.run("tenant", "disable", tenant.slug)
    assert api.ask("GET", "flows").status_code == 401
