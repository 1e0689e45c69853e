"""Who gets in at the HTTP door, and what the others are told."""

import httpx
import pytest

from tests.far_end.flow_text import call, flow
from tests.support import eventually

FLOWS = [
    flow("orders", call("orders")),
    flow("other", call("other")),
    flow("counted", call("counted"), max_size="1KiB"),
    flow("open", call("open"), auth="public"),
    flow("limited", call("limited"), rate_limit="3/h"),
    flow("later", call("later"), mode="queue"),
    flow("shared", call("shared"), library=True),
]


def told(installation, path, key, method="POST"):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    answer = installation.client.request(method, installation.url + path, headers=headers)
    return answer.status_code, answer.text, tuple(pair for pair in answer.headers.multi_items() if pair[0] != "date")


def test_without_a_valid_key_every_address_answers_alike(installation, shop, far_end, tenant):
    tenant.publish(flow("orders", call("orders")), flow("open", call("open"), auth="public"))
    revoked, expired = (installation.run("key", "add", shop.slug, "--name", name).stdout.strip() for name in "ab")
    installation.run("key", "revoke", revoked)
    installation.sql(f"UPDATE tenants_key SET expires = '2020-01-01 00:00:00' WHERE prefix = '{expired[:13]}'")
    installation.run("tenant", "disable", tenant.slug)
    installation.settle()

    paths = [f"/in/{shop.slug}/orders", f"/in/{shop.slug}/none", "/in/nobody/orders", "/in/"]
    paths += [f"/in/{tenant.slug}/orders", f"/in/{tenant.slug}/open"]
    keys = [None, "wrong", revoked, expired, tenant.key]
    [(status, _, headers)] = {told(installation, path, key) for path in paths for key in keys}
    assert status == 401
    assert {("www-authenticate", "Bearer"), ("content-type", "application/problem+json")} <= set(headers)
    assert far_end.seen() == []


def test_a_key_is_told_nothing_of_what_lies_outside_it(installation, shop, far_end, tenant):
    narrow = installation.run("key", "add", shop.slug, "--flow", "other").stdout.strip()
    installation.settle()
    paths = [f"/in/{shop.slug}/orders", f"/in/{shop.slug}/none", "/in/nobody/orders"]
    [(status, _, _)] = {told(installation, path, key) for path in paths for key in (narrow, tenant.key)}
    assert (status, far_end.seen()) == (403, [])
    assert shop.post("other", {}, key=narrow).status_code == 200


def test_what_has_no_door_is_not_found(shop, far_end):
    assert [shop.post(name, {}).status_code for name in ("none", "shared", "orders/7")] == [404] * 3
    wrong_method = shop.post("orders", method="GET")
    assert (wrong_method.status_code, wrong_method.headers["Allow"], far_end.seen()) == (405, "POST", [])


def test_a_key_may_come_as_a_password_and_a_public_flow_needs_none(shop, far_end):
    assert shop.post("orders", {"n": 1}, key=None, auth=httpx.BasicAuth("anyone", shop.key)).status_code == 200
    assert shop.post("open", {"n": 2}, key=None).status_code == 200
    assert far_end.bodies() == [{"n": 1}, {"n": 2}]


def test_a_flow_over_its_rate_says_when_to_come_back_and_strangers_use_none_of_it(shop, far_end):
    assert {shop.post("limited", {}, key="wrong").status_code for _ in range(5)} == {401}
    answers = [shop.post("limited", {}) for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert 1100 < int(answers[3].headers["Retry-After"]) <= 1200
    assert len(far_end.seen()) == 3
    assert shop.post("orders", {}).status_code == 200


@pytest.mark.database
def test_refusals_are_counted_and_write_no_journal_row(installation, shop):
    for number in range(3):
        assert "Farend-Delivery-Id" not in shop.post("counted", {}, key="wrong").headers
        shop.post(f"made-up-{number}", {})
    shop.post("counted", bytes(2000))

    counts = (
        f"SELECT flow, door, reason, sum(count) FROM flows_refusalcount WHERE tenant = '{shop.slug}' GROUP BY 1, 2, 3"
    )
    wanted = {("counted", "http", "unauthorized", 3), ("counted", "http", "too_large", 1)}
    eventually(lambda: wanted <= set(installation.sql(counts)))
    assert not [row for row in installation.sql(counts) if row[0].startswith("made-up")]
    assert shop.journal("--flow", "counted") == []


@pytest.mark.database
def test_only_the_tenant_reads_the_outcome_of_its_message(installation, shop, far_end, tenant):
    accepted = shop.post("later", {})
    assert shop.ended(accepted)["outcome"] == "delivered"
    installation.settle()
    location = accepted.headers["Location"]
    asked = [
        (location, None),
        (location, tenant.key),
        (location.replace(shop.slug, tenant.slug), tenant.key),
        (location.replace("later", "orders"), shop.key),
        (location + "0", shop.key),
    ]
    assert [told(installation, path, key, "GET")[0] for path, key in asked] == [401, 403, 404, 404, 404]


def test_a_flow_that_cannot_run_says_why_and_stops_no_other(installation, tenant, receiver):
    tenant.config("EXTRA", "x")
    tenant.publish(flow("needy", call("needy"), config=["RECEIVER", "EXTRA"]), flow("sound", call("sound")))
    installation.run("config", "unset", tenant.slug, "EXTRA")
    installation.settle()
    answer = tenant.post("needy", {})
    assert answer.status_code == 503 and "EXTRA" in answer.json()["detail"]
    assert tenant.post("needy", {}, key="wrong").status_code == 401
    assert tenant.post("sound", {}).status_code == 200
    assert receiver.only().path == "/sound"
