"""Connectors imported from OpenAPI documents send what those documents ask for."""

import json
from base64 import b64encode
from email import message_from_bytes
from email.policy import HTTP
from urllib.parse import parse_qsl

from tests.far_end.importing.imported import Imported
from tests.far_end.receiver import Answer


def test_petstore_gets_json_and_repeated_query_fields(tenant, receiver, shared_data):
    pets = Imported(tenant, shared_data / "openapi/petstore.yaml")
    assert "Imported 18 of 19" in pets.report
    assert "Left out GET /store/inventory (getInventory): it needs the security scheme api_key" in pets.report
    pets.connect(f"{receiver.url}/api/v3", "--secret", "token=t0ken-1", "--scope", "write:pets", "--scope", "read:pets")
    pet = {"name": "Rex & Co", "photoUrls": ["a"], "category": {"id": 9007199254740993}}
    tenant.publish(pets.flow("addPet", *pet, flow="add"), pets.flow("findPetsByTags", "tags", flow="find"))

    receiver.answer(Answer(body={"id": 7, **pet}))
    assert tenant.post("add", pet).json()["id"] == 7
    tenant.post("find", {"tags": ["a b", "c&d"]})
    assert tenant.post("add", pet | {"category": {"id": "seven"}}).is_error

    added, found = receiver.seen()
    assert (added.method, added.target, added.json()) == ("POST", "/api/v3/pet", pet)
    assert (added.header("authorization"), added.header("accept")) == ("Bearer t0ken-1", "application/json")
    assert (found.method, found.path, found.body) == ("GET", "/api/v3/pet/findByTags", b"")
    assert parse_qsl(found.target.partition("?")[2]) == [("tags", "a b"), ("tags", "c&d")]


def test_twilio_gets_a_form_under_basic_credentials(tenant, receiver, shared_data):
    twilio = Imported(tenant, shared_data / "openapi/twilio_messaging_v1.json")
    assert "Imported 58 of 58" in twilio.report
    twilio.connect(receiver.url, "--secret", "username=account", "--secret", "password=pa55word")
    sid = "MG" + "0" * 32
    assert twilio.call("UpdateService", {"Sid": sid, "FriendlyName": "A+B ş", "StickySender": False}).is_success

    request = receiver.only()
    assert (request.method, request.target) == ("POST", f"/v1/Services/{sid}")
    assert request.header("content-type").startswith("application/x-www-form-urlencoded")
    assert parse_qsl(request.body.decode(), True) == [("FriendlyName", "A+B ş"), ("StickySender", "false")]
    assert request.header("authorization") == "Basic " + b64encode(b"account:pa55word").decode()


def test_adyen_gets_one_transfer_even_if_its_answer_is_an_error(tenant, receiver, shared_data):
    adyen = Imported(tenant, shared_data / "openapi/adyen_transfers_v4.json")
    adyen.connect(f"{receiver.url}/btl/v4", "--secret", "api_key=k3y-value")
    transfer = {
        "amount": {"currency": "EUR", "value": 1250},
        "category": "internal",
        "counterparty": {"balanceAccountId": "BA1"},
    }
    receiver.answer(500)
    assert adyen.call("post_transfers", transfer | {"Idempotency-Key": "order-7"}).status_code == 504

    request = receiver.only()
    assert (request.method, request.target, request.json()) == ("POST", "/btl/v4/transfers", transfer)
    assert (request.header("x-api-key"), request.header("idempotency-key")) == ("k3y-value", "order-7")


def test_parameters_travel_in_their_declared_styles(tenant, receiver, tmp_path):
    def parameter(name, place, kind="string", **more):
        return {"name": name, "in": place, "schema": {"type": kind}, **more}

    body = {"properties": {"id": {"type": "integer"}, "note": {"type": "string", "nullable": True}}}
    loose = {"properties": {"note": {"type": "string", "nullable": True}, "size": {"default": 3}}}
    parameters = [
        parameter("id", "path"),
        parameter("sent<", "query"),
        parameter("ids", "query", "array", explode=False),
        parameter("bars", "query", "array", style="pipeDelimited"),
        parameter("X-Tags", "header", "array"),
    ]
    item = {
        "parameters": parameters,
        "put": {"operationId": "put", "requestBody": {"content": {"application/json": {"schema": body}}}},
        "patch": {
            "operationId": "patch",
            "requestBody": {"content": {"application/merge-patch+json": {"schema": loose}}},
        },
        "post": {"operationId": "touch"},
    }
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": {"/things/{id}": item}}))
    api = Imported(tenant, tmp_path / "api.json").connect(receiver.url)
    put = {"id": "a/b?", "sent<": "x", "ids": [1, 2], "X-Tags": ["p", "q"], "body": {"id": 5}}
    tenant.publish(
        api.flow("put", *put, flow="put"), api.flow("patch", "id", "note", flow="patch"), api.flow("touch", "id")
    )
    for flow, message in (("put", put), ("patch", {"id": "1", "note": None}), ("call", {"id": "2"})):
        assert tenant.post(flow, message).is_success

    whole, patched, touched = receiver.seen()
    assert (whole.path, whole.header("x-tags"), whole.json()) == ("/things/a%2Fb%3F", "p,q", {"id": 5})
    assert parse_qsl(whole.target.partition("?")[2], True) == [("sent<", "x"), ("ids", "1,2")]
    assert (patched.target, patched.json()) == ("/things/1", {"note": None})
    assert patched.header("content-type") == "application/merge-patch+json"
    assert (touched.target, touched.body) == ("/things/2", b"")


def test_an_import_keeps_a_reviewers_changes(installation, shared_data, tmp_path):
    command = ["connector", "import", shared_data / "openapi/petstore.yaml", "--name", "pets", "--out", tmp_path]
    installation.run(*command)
    installation.run(*command)
    (tmp_path / "manifest.yaml").write_text("reviewed")
    assert "--force" in installation.refused(*command)
    assert (tmp_path / "manifest.yaml").read_text() == "reviewed"


UPLOADS = """
openapi: 3.0.3
info: { title: Uploads, version: "1" }
servers: [{ url: "http://127.0.0.1" }]
paths:
  /documents:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            schema:
              type: object
              required: [scan]
              properties:
                scan: { type: string, format: binary }
                extras: { type: array, items: { type: string, format: binary } }
                title: { type: string }
                tags: { type: array, items: { type: string } }
                amount: { type: number }
                note: { type: string }
      responses: { "204": { description: Stored } }
"""


def test_a_multipart_operation_gets_its_fields_and_files(tenant, receiver, tmp_path):
    (tmp_path / "uploads.yaml").write_text(UPLOADS)
    uploads = Imported(tenant, tmp_path / "uploads.yaml").connect(receiver.url)
    tenant.publish(
        uploads.flow("upload", "scan", "extras", "title", "tags"), uploads.flow("upload", "scan", "amount", flow="json")
    )
    scan = b"%PDF\r\n--\0\xff\r\n"
    files = [("scan", ("ş.pdf", scan, "application/pdf")), *(("extras", (f"{n}.txt", n, "text/plain")) for n in "ab")]
    headers = {"Authorization": f"Bearer {tenant.key}"}
    fields = {"title": "Ană\r\n& co", "tags": ["x", "y"]}
    assert tenant.installation.client.post(tenant.url("call"), data=fields, files=files, headers=headers).is_success
    table = '{"filename": "a.csv", "content_type": "text/csv", "content": [{"n": 1}]}'
    assert tenant.post("json", f'{{"scan": {table}, "amount": 12.50}}').is_success

    first, second = map(parts_of, receiver.seen("/documents"))
    assert first == [
        ("scan", "ş.pdf", "application/pdf", scan),
        ("extras", "a.txt", "text/plain", b"a"),
        ("extras", "b.txt", "text/plain", b"b"),
        ("title", None, None, "Ană\r\n& co".encode()),
        ("tags", None, None, b"x"),
        ("tags", None, None, b"y"),
    ]
    assert second == [("scan", "a.csv", "text/csv", b"n\r\n1\r\n"), ("amount", None, None, b"12.50")]


def parts_of(request):
    """As Python's mail parser reads them, which shares no code with the binding."""
    head = f"Content-Type: {request.header('content-type')}\r\n\r\n".encode()
    form = message_from_bytes(head + request.body, policy=HTTP)
    assert (form.get_content_type(), form.defects) == ("multipart/form-data", [])
    return [
        (
            part["content-disposition"].params["name"],
            part.get_filename(),
            part["content-type"],
            part.get_payload(decode=True),
        )
        for part in form.iter_parts()
    ]
