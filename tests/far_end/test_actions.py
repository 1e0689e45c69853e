"""Actions of an http binding, as the far end and the journal see them."""

import json

import pytest

from tests.far_end.catalog import add_connector, connect
from tests.far_end.receiver import Answer, Receiver
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "book-parcel"
MANIFEST = """
manifest: 1
connector: crm
version: 1.0.0
actions:
  note:
    input:
      person: { type: string, required: true }
      text: { type: string, maxLength: 20 }
      amount: { type: number }
      pin: { type: string, sensitive: true }
      tags: { type: array, items: { type: string } }
      trace: { type: string }
    output: { voucher: { type: string, sensitive: true } }
    errors: { 4xx: fatal }
  people:
    output: { type: array, items: { type: string } }
    effects: read
    validated_output: true
  rate:
    input: { of: { type: string, required: true } }
    effects: read
    deterministic: true
"""
BINDING = """
binding: 1
connector: crm
kind: http
base_url: RECEIVER/api/
actions:
  note:
    method: POST
    path: "/people/{{ input.person }}/notes"
    query: { tag: "{{ input.tags }}" }
    headers: { X-Trace: "{{ input.trace }}" }
    body: { note: { words: "{{ input.text }}", sum: "{{ input.amount }}", code: "{{ input.pin }}" }, source: farend }
    result: '{voucher: $.v}'
  people:
    method: GET
    path: /people
    pages: { by: cursor, items: $.people, next: $.next }
    result: map($, p => p.name)
  rate: { method: GET, path: "/rates/{{ input.of }}" }
"""
FLOWS = [
    """
    flow: note
    effects: [connector]
    log_level: debug
    ## Step: prepare
    into: digits
    ```compose
    $.n
    ```
    ## Step: note
    action: crm.note
    with:
      person: "{{ $.who }}"
      text: "{{ $.say }}"
      amount: "{{ $.sum }}"
      pin: "{{ assigns.digits }}"
      tags: "{{ $.tags }}"
    log: "the voucher is {{ $.voucher ?? '' }}"
    """,
    "flow: people\neffects: [connector]\n## Step: list\naction: crm.people",
    """
    flow: rates
    effects: [connector]
    ## Step: first
    action: crm.rate
    with: { of: EUR }
    ## Step: again
    action: crm.rate
    with: { of: EUR }
    ## Step: other
    action: crm.rate
    with: { of: RON }
    ## Step: anew
    action: crm.rate
    cache: force
    with: { of: EUR }
    """,
]


@pytest.fixture(scope="module")
def _crm(installation):
    with Receiver() as receiver:
        tenant = installation.tenant()
        add_connector(tenant, MANIFEST, BINDING.replace("RECEIVER", receiver.url))
        tenant.publish(*FLOWS)
        yield tenant, receiver


@pytest.fixture
def crm(_crm):
    _crm[1].forget()
    return _crm


def test_arguments_land_escaped_and_exact_and_absent_ones_are_left_out(crm):
    tenant, receiver = crm
    assert tenant.post("note", '{"who":"A/7 ă","sum":12.50,"tags":["a&b","c"]}'.encode()).status_code == 200
    request = receiver.only()
    assert request.target == "/api/people/A%2F7%20%C4%83/notes?tag=a%26b&tag=c"
    assert request.body == b'{"note":{"sum":12.50},"source":"farend"}'
    assert request.header("x-trace") is None


def test_xml_gives_its_text_as_arguments(crm):
    tenant, receiver = crm
    assert tenant.post("note", b"<who>007</who>", content_type="application/xml").status_code == 200
    assert receiver.only().path == "/api/people/007/notes"


@pytest.mark.parametrize(
    ("message", "cause"), [({"who": 7}, "person"), ({}, "person"), ({"who": "a", "say": "x" * 21}, "text")]
)
def test_arguments_that_do_not_fit_are_never_sent(crm, message, cause):
    tenant, receiver = crm
    answer = tenant.post("note", message)
    assert answer.status_code == 500
    assert "do not fit `crm.note`" in answer.text and cause in answer.text
    assert receiver.requests == []


def test_an_argument_cannot_lead_to_another_path(crm):
    tenant, receiver = crm
    assert tenant.post("note", {"who": ".."}).status_code == 500
    assert receiver.requests == []


@pytest.mark.parametrize("answer", [Answer(body={"v": "gift-5521-x"}), Answer(400, "no such code as 90210417")])
def test_sensitive_values_are_masked_under_every_name(crm, answer):
    tenant, receiver = crm
    receiver.answer(answer)
    response = tenant.post("note", {"who": "ana", "n": "90210417"})
    assert receiver.only().json()["note"] == {"code": "90210417"}
    row = json.dumps(tenant.show(response))
    assert "/people/ana/notes" in row
    assert "90210417" not in row and "gift-5521-x" not in row


def test_the_binding_follows_pages_and_the_flow_gets_one_list(crm):
    tenant, receiver = crm
    receiver.answer(Answer(body={"people": [{"name": "a"}], "next": "n 2"}), Answer(body={"people": [{"name": "b"}]}))
    assert tenant.post("people", {}).json() == ["a", "b"]
    assert [request.target for request in receiver.requests] == ["/api/people", "/api/people?cursor=n%202"]


def test_a_deterministic_read_is_made_once_in_each_delivery_unless_forced(crm):
    tenant, receiver = crm
    for _ in range(2):
        assert tenant.post("rates", {}).status_code == 200
    assert [request.path.rpartition("/")[2] for request in receiver.requests] == ["EUR", "RON", "EUR"] * 2


def publish_example(tenant, receiver):
    add_connector(tenant, (EXAMPLE / "manifest.yaml").read_text(), (EXAMPLE / "binding.yaml").read_text())
    connect(tenant, "parcels", "live", "--secret", "token=t0ken-of-the-carrier", "--base-url", receiver.url)
    tenant.publish((EXAMPLE / "book-parcel.flow.md").read_text())
    receiver.answer(Answer(201, {"id": "P1"}), path="/v1/parcels")
    receiver.answer(Answer(body={"data": {"id": "P1", "state": "booked"}}))


ORDER = {"order": "A-1", "ship_to": "4 Quay Street", "gate": "K7731"}


def test_the_example_books_once_with_its_default_and_its_key(tenant, receiver):
    publish_example(tenant, receiver)
    receiver.answer(404, Answer(body={"data": {"id": "P1", "state": "booked"}}))
    assert tenant.post("book-parcel", ORDER).status_code == 502
    answer = tenant.post("book-parcel", ORDER)
    assert answer.json() == {"parcel": "P1", "state": "booked"}
    booking = receiver.only("/v1/parcels")
    assert booking.json() == {"service": "slow", "address": "4 Quay Street", "door_code": "K7731", "reference": "A-1"}
    assert booking.header("authorization") == "Bearer t0ken-of-the-carrier"
    row = json.dumps(tenant.show(answer))
    assert "K7731" not in row and "t0ken" not in row


def test_an_unusable_connection_stops_only_its_own_flow_and_says_why(new_installation, receiver):
    installation = new_installation()
    sound, broken = installation.tenant(), installation.tenant()
    for tenant in (sound, broken):
        publish_example(tenant, receiver)
    installation.sql(
        "UPDATE connectors_connection SET sealed = substr(sealed, 1, 20) "
        f"WHERE tenant_id = (SELECT id FROM tenants_tenant WHERE slug = '{broken.slug}')"
    )
    installation.start("run_all")
    refusal = broken.post("book-parcel", ORDER)
    assert refusal.status_code == 503 and "connection `live`" in refusal.text
    assert receiver.requests == []
    assert sound.post("book-parcel", ORDER).status_code == 200


VAULT = """
manifest: 1
connector: vault
version: 1.0.0
schemas:
  pin: { type: string, sensitive: true }
  anything: true
actions:
  swap:
    input:
      old: { anyOf: [{ $ref: "#/schemas/pin" }, { type: "null" }] }
      spares: { type: array, items: { $ref: "#/schemas/pin" } }
      note: { $ref: "#/schemas/anything" }
    output: { type: string, sensitive: true }
"""
SWAP = """
flow: swap
effects: [connector]
## Step: swap
action: vault.swap
with: { old: "{{ $.a }}", spares: "{{ $.b }}", note: "{{ $.c }}" }
"""


def test_a_mark_on_an_alternative_an_item_or_a_whole_result_is_masked_too(tenant, receiver):
    add_connector(tenant, VAULT, "binding: 1\nconnector: vault\nkind: http\nactions: {swap: {method: POST, path: /s}}")
    connect(tenant, "vault", "live", "--base-url", receiver.url)
    tenant.publish(SWAP)
    receiver.answer(Answer(body=b'"new-pin-3"', headers={"Content-Type": "application/json"}))
    response = tenant.post("swap", {"a": "old-pin-1", "b": ["spare-pin-2"], "c": "in the open"})
    assert receiver.only().json() == {"old": "old-pin-1", "spares": ["spare-pin-2"], "note": "in the open"}
    assert response.json() == "new-pin-3"
    row = json.dumps(tenant.show(response))
    assert "in the open" in row
    assert "-pin-" not in row
