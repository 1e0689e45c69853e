import pytest

from tests.far_end.flow_text import call, flow, step

pytestmark = pytest.mark.database

FORWARD = """
    flow: {name}
    effects: [http_egress]
    config: [RECEIVER]

    ## Step: send
    endpoint: "{{{{ ctx.RECEIVER }}}}/{name}"
"""
WITH_TOKEN = """
    flow: orders
    effects: [http_egress]
    config: [RECEIVER, TOKEN]

    ## Step: send
    endpoint: "{{ ctx.RECEIVER }}/orders"
    ```compose
    { value: ctx.TOKEN }
    ```
"""


@pytest.fixture
def change(installation):
    """Runs a command, and waits until the server has heard of it."""

    def run(*arguments, **options):
        output = installation.run(*arguments, **options).stdout.strip()
        installation.settle()
        return output

    return run


def test_a_key_serves_its_own_flows_until_it_is_revoked(installation, tenant, receiver, change):
    tenant.publish(FORWARD.format(name="orders"), FORWARD.format(name="refunds"))
    key = change("key", "add", tenant.slug, "--name", "shop", "--flow", "orders", "--can", "deliver,read")
    assert tenant.post("orders", {}, key=key).status_code == 200
    assert tenant.post("refunds", {}, key=key).status_code == 403

    change("key", "revoke", tenant.slug, "shop")
    assert tenant.post("orders", {}, key=key).status_code == 401
    assert receiver.only().path == "/orders"
    listing = installation.run("key", "list", tenant.slug, "--json")
    assert [(row["state"], row["can"]) for row in listing.rows()] == [
        ("revoked", ["deliver", "read"]),
        ("active", ["deliver"]),
    ]
    assert key not in listing.stdout


def test_a_key_is_revoked_by_itself_but_not_by_a_name_that_two_share(installation, tenant):
    first, _ = (installation.run("key", "add", tenant.slug, "--name", "shop").stdout for _ in range(2))
    assert "several keys" in installation.refused("key", "revoke", tenant.slug, "shop")
    installation.run("key", "revoke", first)
    rows = installation.run("key", "list", tenant.slug, "--json").rows()
    assert [row["id"] for row in rows if row["state"] == "revoked"] == [first[:13]]


def test_a_disabled_tenant_looks_like_no_tenant(tenant, receiver, change):
    tenant.publish(FORWARD.format(name="orders"))
    stranger = tenant.post("missing", {}, key="wrong")
    change("tenant", "disable", tenant.slug)
    refused = tenant.post("orders", {})
    assert (refused.status_code, refused.content) == (401, stranger.content)
    assert not receiver.requests
    change("tenant", "enable", tenant.slug)
    assert tenant.post("orders", {}).status_code == 200


def test_taking_a_rule_away_stops_calls_even_on_an_open_connection(tenant, receiver, change):
    tenant.publish(FORWARD.format(name="orders"))
    assert tenant.post("orders", {"n": 1}).status_code == 200
    change("tenant", "disallow", tenant.slug, "127.0.0.1")
    refused = tenant.post("orders", {"n": 2})
    assert refused.status_code == 502 and f"farend tenant allow {tenant.slug}" in refused.text
    change("tenant", "allow", tenant.slug, "127.0.0.0/8")
    assert tenant.post("orders", {"n": 3}).status_code == 200
    assert [request.json()["n"] for request in receiver.requests] == [1, 3]


def test_a_secret_reaches_the_far_end_and_nothing_else(installation, tenant, receiver, change):
    change("config", "set", tenant.slug, "TOKEN", "--secret", stdin="\ufefffirst sésame\r\n")
    tenant.publish(WITH_TOKEN)
    tenant.post("orders", {})
    change("config", "set", tenant.slug, "TOKEN", "second-sesame")
    tenant.post("orders", {})

    assert [request.json()["value"] for request in receiver.requests] == ["first sésame", "second-sesame"]
    listing = installation.run("config", "list", tenant.slug, "--json").rows()
    assert [(row["name"], row["value"]) for row in listing] == [("RECEIVER", receiver.url), ("TOKEN", None)]
    assert not any(
        b"sesame" in bytes(stored) for (stored,) in installation.sql("SELECT stored FROM tenants_configvalue")
    )

    change("config", "unset", tenant.slug, "TOKEN")
    assert "TOKEN" not in installation.run("config", "list", tenant.slug).stdout


def test_a_key_that_can_only_read_starts_no_schedule_and_closes_no_correlation(installation, tenant, receiver, change):
    opener = flow("open", step("wait", correlation_open="{{ $.id }}", correlation_deadline="1h"))
    closer = flow("close", call("closed"), correlation_key="{{ $.id }}")
    tenant.publish(opener, closer, flow("nightly", call("sync"), schedule="0 3 29 2 *"))
    reader = change("key", "add", tenant.slug, "--can", "read")
    assert tenant.post("open", {"id": 1}).status_code == 200

    answers = [tenant.post(name, {"id": 1}, key=reader) for name in ("nightly", "close")]
    answers.append(installation.client.get(f"{installation.url}/files/", auth=("", reader)))
    assert {(each.status_code, each.json()["detail"]) for each in answers} == {
        (403, "This needs a key that can deliver.")
    }
    assert installation.client.get(
        f"{installation.url}/api/v1/tenants/{tenant.slug}/flows", auth=("", reader)
    ).is_success
    assert tenant.post("close", {"id": 1}).status_code == 200
    assert receiver.only().path == "/closed"


def test_a_value_can_come_from_the_servers_environment(new_installation, receiver):
    site = new_installation()
    tenant = site.tenant(receiver)
    site.run("config", "set", tenant.slug, "TOKEN", "--from-env", "PARTNER_TOKEN")
    site.start(env={"PARTNER_TOKEN": "open-sesame"})
    tenant.publish(WITH_TOKEN)
    answer = tenant.post("orders", {})
    assert receiver.only().json() == {"value": "open-sesame"}
    assert "open-sesame" not in str(tenant.show(answer))


def test_bad_input_is_explained_and_changes_nothing(installation, tenant):
    def everything():
        return [installation.run(command, "list", "--json").stdout for command in ("tenant", "key", "config")]

    before = everything()
    for arguments, advice in [
        (["tenant", "add", tenant.slug], "already exists"),
        (["tenant", "add", "North Grid"], "lower-case letters"),
        (["tenant", "add", "north", "--allow", "10.0.0.1", "--allow", "http://a.example"], "no scheme"),
        (["tenant", "disallow", tenant.slug, "127.0.0.1", "10.0.0.1"], "has no rule 10.0.0.1"),
        (["key", "add", tenant.slug.upper()], f"did you mean {tenant.slug}"),
        (["key", "add", tenant.slug, "--can", "admin"], "publish, read"),
        (["key", "add", tenant.slug, "--flow", ""], "--flow"),
        (["key", "add", tenant.slug, "--expires", "2020-01-01"], "already passed"),
        (["key", "revoke", ""], "no key"),
        (["config", "set", tenant.slug, "BILLING-URL", "x"], "underscores"),
        (["config", "set", tenant.slug, "RECEIVER"], "no value for RECEIVER came"),
        (["config", "set", tenant.slug, "A", "b", "--from-env", "C"], "either"),
        (["config", "unset", tenant.slug, "MISSING"], "no config value"),
    ]:
        assert advice in installation.refused(*arguments)
    assert everything() == before


def test_a_listing_cannot_steer_the_terminal(installation, tenant):
    installation.run("config", "set", tenant.slug, "NOTE", "a\x1b[2J\nb")
    assert r"a\x1b[2J\nb" in installation.run("config", "list", tenant.slug).stdout
