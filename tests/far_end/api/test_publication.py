import base64
import gzip

import pytest

from flows.publishing import remote
from tests.far_end.api.client import Api, sending
from tests.support import free_port

pytestmark = pytest.mark.database

TEST = "## Test: the id arrives\nsend: { id: 7 }\nexpect_sent: { send: { body: { id: 7 } } }\n"


def test_a_failing_test_refuses_the_whole_batch_with_a_diff(tenant, receiver):
    api = Api.of(tenant)
    [flow] = api.post("publish", api.upload(sending("orders") + TEST))["flows"]
    assert (flow["version"], flow["new"]) == (1, True)

    refusal = api.post("publish", api.upload(sending("new"), sending("orders", field="number") + TEST), 422)

    [finding] = refusal["findings"]
    assert (finding["file"], finding["line"]) == ("1.flow.md", 13)
    assert "$.id: expected 7, found it as $.number" in finding["message"]
    assert [(each["name"], each["live"]) for each in api.all("flows")] == [("orders", 1)]
    tenant.post("orders", {"id": 8})
    assert receiver.only().json() == {"id": 8}


def test_a_version_is_tried_promoted_rolled_back_and_unpublished_on_record(tenant, receiver):
    api = Api.of(tenant)
    api.post("publish", api.upload(sending("orders")))
    tenant.post("orders", {"id": 1})
    renamed = api.upload(sending("orders", field="number"))

    [call] = api.post("dry-run", renamed | {"body": {"text": '{"id":9007199254740993}'}})["calls"]
    assert call["held"] and '"number"' in call["sent"]["body"] and "9007199254740993" in call["sent"]["body"]
    assert api.post("compare", renamed)["differing"] == 1
    assert "did you mean `canary`" in api.post("publish", renamed | {"canery": 20}, 400)["detail"]
    api.post("publish?canary=20", renamed, 400)
    api.post("publish", renamed | {"canary": 20})
    assert [each["percent"] for each in api.get("flows/orders")["figures"]] == [80, 20]
    assert api.post("flows/orders/promote")["live"] == 2
    tenant.post("orders", {"id": 2})
    assert "has no canary" in api.post("flows/orders/promote", status=409)["detail"]
    assert api.post("flows/orders/rollback")["live"] == 1
    tenant.post("orders", {"id": 3})
    assert api.post("flows/orders/unpublish")["live"] is None

    assert tenant.post("orders", {"id": 4}).status_code == 404
    assert [seen.json() for seen in receiver.requests] == [{"id": 1}, {"number": 2}, {"id": 3}]
    assert [each["version"] for each in api.all("flows/orders/versions?limit=1")] == [2, 1]
    assert api.get("flows/orders/versions/2")["source"] == renamed["flows"][0]["text"]
    trail = api.all("audit?action=flow&limit=2")[::-1]
    assert {(each["actor"], each["via"]) for each in trail} == {(f"ci ({api.key[:13]})", "api")}
    assert [(each["action"], each["detail"]) for each in trail] == [
        ("flow.published", "v1"),
        ("flow.published", "v2, as a canary for 20%"),
        ("flow.promoted", "v2"),
        ("flow.rolled_back", "to v1"),
        ("flow.unpublished", ""),
    ]


def test_the_command_publishes_remotely_without_a_home_and_sends_only_named_files(tenant, receiver, tmp_path):
    site, api = tenant.installation, Api.of(tenant, "publish,read")
    tenant.publish('flow: stamps\nlibrary: true\n## Step: same\n```ntd json\n{"id": {{ $.id }}}\n```\n')
    orders = sending("orders", "schema: schemas/order.json").replace(
        "## Step: shape", "## Step: stamp\n```include\nstamps\n```\n## Step: shape"
    )
    files = {
        "schemas/order.json": '{"$ref": "id.json"}',
        "schemas/id.json": '{"required": ["id"]}',
        "7.json": '{"id":7}',
    }
    folder = tenant.write(orders + TEST.replace("send: { id: 7 }", "send_file: 7.json"), files=files | {".env": "A=1"})
    env = {"FAREND_HOME": tmp_path / "none", "DATABASE_URL": "", "FAREND_KEY": api.key + "\n"}

    done = site.run("publish", folder, "--server", site.url + "/", env=env)

    assert done.stdout == f"Published {tenant.slug}/orders v1\n" and not (tmp_path / "none").exists()
    assert api.get("flows/orders/versions/1")["files"] == sorted(files)
    assert site.run("publish", folder).stdout.startswith("Unchanged")
    broken = tenant.write(sending("orders", field="number") + TEST)
    with pytest.raises(remote.RemoteError, match="nothing was published") as refusal:
        remote.publish([broken], site.url, api.key, None)
    assert refusal.value.findings == site.refused("publish", broken).splitlines()[:-1]
    with pytest.raises(remote.RemoteError, match="cannot reach"):
        remote.publish([folder], f"http://127.0.0.1:{free_port()}", api.key, None)
    assert "set FAREND_KEY" in site.refused("publish", folder, "--server", site.url)


def test_bad_requests_get_problem_documents(tenant):
    api, as_json = Api.of(tenant), {"Content-Type": "application/json"}
    source = api.upload(sending("orders", "description: a\0b"))["flows"][0]["text"]
    with_nul = {"flows": [{"name": "a", "base64": base64.b64encode(source.encode()).decode()}]}
    answers = [
        (400, api.ask("POST", "publish", content=b'{"flows": [', headers=as_json)),
        (400, api.ask("POST", "publish", content=b"[" * 100_000, headers=as_json)),
        (400, api.ask("GET", "journal?key=a%00b")),
        (400, api.ask("GET", "journal?cursor=made-up")),
        (404, api.ask("GET", "journal/a%00b")),
        (404, api.ask("GET", "/api/v2/flows")),
        (405, api.ask("GET", "publish")),
        (411, api.ask("POST", "flows/a/rollback", content=iter([b'{"to":1}']), headers=as_json)),
        (413, api.ask("PUT", "connections/http/a", content=b" " * (2**20 + 1), headers=as_json)),
        (415, api.ask("POST", "publish", data={"flows": "x"})),
        (415, api.ask("POST", "publish", content=gzip.compress(b"{}"), headers=as_json | {"Content-Encoding": "gzip"})),
        (422, api.ask("POST", "publish", with_nul)),
    ]
    for status, answer in answers:
        assert (answer.status_code, answer.headers["Content-Type"]) == (status, "application/problem+json"), answer.text
        assert answer.json()["status"] == status
