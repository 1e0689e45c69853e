"""Each flow in examples/, doing its job."""

import base64
import hmac
import json
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest

from tests.far_end.receiver import Answer
from tests.support import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def publish(tenant, receiver):
    """Publishes an example. Each far end that it names, such as ERP_URL, is a path at the receiver, such as /erp."""

    def publish(name, far_ends, edit=("", "")):
        for far_end in far_ends:
            tenant.installation.run("config", "set", tenant.slug, f"{far_end.upper()}_URL", f"{receiver.url}/{far_end}")
        paths = [*EXAMPLES.glob(f"{name}.flow.md"), *EXAMPLES.glob(f"{name}/*")]
        flows = [path.read_text().replace(*edit) for path in paths if path.suffix == ".md"]
        tenant.publish(*flows, files={path.name: path.read_bytes() for path in paths if path.suffix != ".md"})

    return publish


def test_a_reading_is_billed_once(publish, tenant, receiver):
    publish("readings", ["billing"])
    reading = b'{"messageId":"a1","id":"M7","reading":{"value":12.50},"customer":{"name":"Ioana"}}'
    assert [tenant.post("readings", reading).status_code for _ in range(2)] == [200, 200]
    assert receiver.only("/billing/meters/M7").body == b'{"meter":"M7","kwh":12.50,"owner":"IOANA"}'
    refusal = tenant.post("readings", {"messageId": "a2", "id": "M7", "reading": {"value": -1}})
    assert (refusal.status_code, refusal.json()) == (422, {"problem": "a reading is never negative", "step": "check"})


def test_a_signed_shop_order_reaches_the_erp_after_an_outage(publish, tenant, receiver, shared_data):
    tenant.config("SHOP_SECRET", "known to the shop", secret=True)
    publish("shop-orders", ["erp"])
    order = json.loads((shared_data / "webhooks/shopify/order.json").read_bytes())["order"]
    raw = json.dumps(order | {"financial_status": "paid"}).encode()
    signature = {"X-Shopify-Hmac-SHA256": base64.b64encode(hmac.digest(b"known to the shop", raw, "sha256")).decode()}
    receiver.answer(503, 201)
    assert tenant.post("shop-orders", raw, headers=signature, key=None).status_code == 202
    refused, taken = receiver.wait_for(2, "/erp/orders")
    assert (refused.body, refused.header("idempotency-key")) == (taken.body, taken.header("idempotency-key"))
    booked = ElementTree.fromstring(taken.body)
    assert booked.get("reference") == str(order["id"])
    assert [line.get("sku") for line in booked.iter("Line")] == [line["sku"] for line in order["line_items"]]
    assert booked.findtext("Total") == str(sum(Decimal(it["price"]) * it["quantity"] for it in order["line_items"]))


def test_the_hr_sync_updates_or_creates_and_then_asks_only_for_changes(publish, receiver):
    salary = [{"valid_from": "2999-01-01", "value": 9}, {"valid_from": None, "value": 4800}]

    def employees(request):
        query = parse_qs(urlsplit(request.target).query)
        if not query["changed_since"][0].startswith("1970"):
            return Answer(body={"employees": []})
        person, following = ("E2", None) if "cursor" in query else ("E1", "p2")
        return Answer(body={"employees": [{"id": person, "name": "Ana", "salary": salary}], "next": following})

    receiver.answer(employees, path="/hr/employees")
    receiver.answer(404, path="/payroll/people/E2")
    publish("hr-sync", ["hr", "payroll"], edit=("30 2 * * *", "every 1s"))
    assert "1970" not in receiver.wait_for(3, "/hr/employees")[2].target
    assert sorted((seen.method, seen.path, seen.json()) for seen in receiver.requests if seen.method != "GET") == [
        ("POST", "/payroll/people", {"id": "E2", "name": "Ana", "salary": 4800}),
        ("PUT", "/payroll/people/E1", {"id": "E1", "name": "Ana", "salary": 4800}),
    ]


def test_a_statement_is_posted_entry_by_entry_and_reported(publish, tenant, receiver):
    publish("bank-statement", ["ledger"])
    statement = (EXAMPLES / "bank-statement/statement.xml").read_bytes()
    receiver.answer(201, 503, 422)
    assert tenant.post("bank-statement", statement, content_type="application/xml").status_code == 502
    report = tenant.post("bank-statement", statement, content_type="application/xml")
    assert report.headers["Content-Type"] == "text/csv"
    assert report.text.splitlines() == [
        "reference,booked,amount,currency,result",
        "00017,2027-01-04,1250.00,EUR,posted",
        "00018,2027-01-04,-19.90,EUR,refused",
    ]
    assert [seen.json()["reference"] for seen in receiver.seen("/ledger/entries")] == ["00017", "00018", "00018"]


def test_a_confirmed_shipment_reaches_the_shop_and_a_silent_one_raises_an_alert(publish, tenant, receiver):
    far_ends = ["carrier", "shop", "alert"]
    publish("ship-order", far_ends)
    assert tenant.post("ship-order", {"order": "S1", "address": "Leith"}).status_code == 202
    confirmation = {"reference": "S1", "tracking": "T9"}
    assert [tenant.post("ship-confirmed", confirmation).status_code for _ in range(2)] == [200, 409]
    assert receiver.only("/shop/orders/S1/shipment").json() == {"tracking": "T9", "address": "Leith"}

    publish("ship-order", [], edit=("correlation_deadline: 2h", "correlation_deadline: 1s"))
    assert tenant.post("ship-order", {"order": "S2", "address": "Oban"}).status_code == 202
    [alert] = receiver.wait_for(1, "/alert")
    assert (alert.json()["order"], alert.json()["address"]) == ("S2", "Oban")
    assert tenant.post("ship-confirmed", {"reference": "S2", "tracking": "T8"}).status_code == 410


def test_a_booking_whose_answer_was_lost_can_still_be_confirmed_but_a_refused_one_cannot(publish, tenant, receiver):
    publish("ship-order", ["carrier", "shop", "alert"])
    receiver.answer(Answer(reset=True), 503, 400, path="/carrier/shipments")
    for order in ("lost", "lost", "refused"):
        assert tenant.post("ship-order", {"order": order, "address": "Leith"}).status_code == 502
    assert tenant.post("ship-confirmed", {"reference": "lost", "tracking": "T1"}).status_code == 200
    assert tenant.post("ship-confirmed", {"reference": "refused", "tracking": "T2"}).status_code == 404
