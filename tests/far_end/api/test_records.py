import jsonschema_rs
import pytest

from tests.far_end.accounts import calling
from tests.far_end.api.client import Api, furnish, sending
from tests.far_end.receiver import Answer

pytestmark = pytest.mark.database


def test_the_journal_keeps_every_digit_and_pages_while_rows_arrive(tenant):
    api = Api.of(tenant, "read")
    tenant.publish(sending("orders", 'dedup_key: "{{ $.id }}"'))
    ids = [tenant.post("orders", {"id": 9007199254740993 + n}).headers["Farend-Delivery-Id"] for n in range(5)]

    first = api.get("journal?limit=2")
    tenant.post("orders", {"id": 1})

    assert [row["id"] for row in first["results"] + api.all(first["next"])] == sorted(ids, reverse=True)
    [row] = api.all("journal?key=9007199254740993")
    shown = api.get(f"journal/{row['id']}")
    assert shown["received"]["body"] == '{"id":9007199254740993}'
    assert shown["dedup_key"] == "9007199254740993" and "9007199254740993" in shown["calls"][0]["sent"]["body"]


def test_no_secret_comes_back_though_the_far_end_echoes_it(tenant, receiver):
    api, token, in_url = Api.of(tenant), "token-5f2a9c71e0", "config-7be03d19aa"
    tenant.config("SECRET", in_url, secret=True)
    added = api.ask("PUT", "connections/http/main", {"base_url": receiver.url, "secrets": {"token": token}})
    flow = calling(keys="mode: queue\n        queue_max_attempts: 1", path="/orders?k={{ ctx.SECRET }}")
    upload = api.upload(flow.replace("[RECEIVER]", "[RECEIVER, SECRET]") + "idempotency: keyed\n")
    api.post("publish", upload)
    receiver.answer(lambda request: Answer(500, {"url": request.target, "auth": request.header("authorization")}))

    tenant.ended(tenant.post("call", {"id": 1}))

    assert receiver.requests[0].header("authorization") == f"Bearer {token}" and in_url in receiver.requests[0].target
    assert added.json()["secrets"] == ["token"]
    shown = [api.all(path) for path in ("dead-letters", "connections", "audit")]
    shown += [api.get(f"journal/{row['id']}") for row in api.all("journal")]
    shown += [added.text, api.post("dry-run", upload), api.post("compare", upload), api.get("openapi")]
    assert "/orders?k=***" in str(shown)
    assert token not in str(shown) and in_url not in str(shown)


def test_a_connection_is_changed_and_removed_with_care(tenant, receiver):
    api, path = Api.of(tenant), "connections/http/main"
    api.ask("PUT", path, {"base_url": receiver.url, "secrets": {"token": "first-token"}})
    tenant.publish(calling())

    moved = api.ask("PUT", path + "?force=true", {"base_url": "https://elsewhere.example"})
    assert moved.status_code == 400 and "must be entered again" in moved.json()["detail"]
    assert api.ask("DELETE", path).status_code == api.ask("PUT", path, {"default": True}).status_code == 409
    assert api.ask("PUT", path + "?force=true", {"secrets": {"token": "second-token"}}).status_code == 200
    tenant.installation.settle()
    tenant.post("call", {})
    assert receiver.only().header("authorization") == "Bearer second-token"
    assert api.ask("DELETE", path + "?force=true").status_code == 204

    trail = [(each["action"], each["detail"]) for each in api.all("audit?action=connection")]
    assert trail[:2] == [("connection.removed", ""), ("connection.changed", "secret token")] and len(trail) == 3


def test_dead_letters_are_retried_and_discarded_on_record(tenant, receiver):
    api, first = Api.of(tenant), furnish(tenant, receiver)["id"]
    second = tenant.ended(tenant.post("orders", {"id": 2}))["id"]
    assert [each["id"] for each in api.all("dead-letters?limit=1")] == [first, second]
    assert [(each["key"], each["state"]) for each in api.all("correlations")] == [("A-1", "open")]
    receiver.forget()

    api.post(f"dead-letters/{first}/resolve", status=409)
    api.post(f"dead-letters/{first}/discard", status=204)
    api.post(f"dead-letters/{first}/retry", status=404)
    api.post(f"dead-letters/{second}/retry", status=204)

    receiver.wait_for(1)
    assert receiver.only().json() == {"id": 2}
    trail = tenant.installation.run("audit", "list", tenant.slug, "--action", "dead_letter", "--json").rows()
    assert [(each["action"], each["detail"]) for each in trail] == [
        ("dead_letter.retried", second),
        ("dead_letter.discarded", first),
    ]


def test_the_flows_document_tells_paths_methods_auth_and_schemas(tenant):
    tenant.config("HOOK", "secret-of-the-hook", secret=True)
    files = {
        "order.json": '{"properties": {"id": {"$ref": "parts/id.json#/$defs/id"}, "next": {"$ref": "#"}}}',
        "parts/id.json": '{"$defs": {"id": {"$ref": "#/$defs/long"}, "long": {"maximum": 9007199254740993}}}',
    }
    tenant.publish(
        sending("orders", "schema: order.json\npath: /by/{shop}\nmethods: [PUT, GET]\nauth: public"),
        sending("hook", "mode: queue\nauth: {signature: github, secret: HOOK}").replace(
            "[RECEIVER]", "[RECEIVER, HOOK]"
        ),
        sending("shared", "library: true"),
        files=files,
    )

    document = Api.of(tenant, "read").get("openapi")

    hook, orders = document["paths"].values()
    assert list(document["paths"]) == [f"/in/{tenant.slug}/hook", f"/in/{tenant.slug}/orders/by/{{shop}}"]
    assert set(orders) == {"put", "get"} and orders["put"]["security"] == [] and "202" in hook["post"]["responses"]
    [[scheme]] = hook["post"]["security"]
    assert document["components"]["securitySchemes"][scheme]["name"] == "X-Hub-Signature-256"
    schema = orders["put"]["requestBody"]["content"]["application/json"]["schema"]
    described = jsonschema_rs.validator_for(schema | {"components": document["components"]})
    for number, fits in ((9007199254740993, True), (9007199254740994, False)):
        order = {"id": 1, "next": {"id": number}}
        assert described.is_valid(order) is tenant.post("orders/by/a", order, method="PUT", key=None).is_success is fits
