"""A later attempt at a message sends nothing that an earlier one has sent, unless a person says so."""

import pytest

from tests.far_end.flow_text import call, fault, flow, step
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually

pytestmark = pytest.mark.database

KEY = {"dedup_key": "{{ $.id }}"}
QUEUE = {"mode": "queue", "queue_backoff": "10ms"}
RESET = Answer(reset=True)
QUOTE = call("quote", method="GET", into="quote")
CHARGE = "compose {amount: $.amount, rate: assigns.quote.rate, reference: uuid(), at: date_format(now())}"
SHIP = call("ship", "compose {to: $.to, receipt: assigns.charge.receipt}")
FLOWS = [
    flow("orders", QUOTE, call("charge", CHARGE, into="charge"), SHIP, **KEY),
    flow("queued", QUOTE, call("charge", CHARGE, into="charge"), SHIP, **KEY, **QUEUE),
    flow("keyed", call("charge", idempotency="keyed"), **KEY),
    flow("acking", call("charge", on_error="continue"), fault(step("settle", ack=True)), **QUEUE),
    flow("alerting", call("charge"), fault(call("alert", "compose {why: error.message}")), **KEY),
]


@pytest.fixture
def order(request, far_end):
    far_end.answer(Answer(body={"rate": 1}), Answer(body={"rate": 2}), path="/quote")
    far_end.answer(Answer(body={"receipt": "r1"}), Answer(body={"receipt": "r2"}), path="/charge")
    return {"id": request.node.name, "amount": 5, "to": "Leith"}


def paths(far_end):
    return " ".join(request.path[1:] for request in far_end.seen())


def replay(shop, name, order):
    return eventually(lambda: (answer := shop.post(name, order)).status_code == 200 and answer)


def test_a_duplicate_after_half_a_delivery_only_does_the_rest(shop, far_end, order):
    far_end.answer(400, 200, path="/ship")
    assert shop.post("orders", order).status_code == 502
    answer = shop.post("orders", order | {"to": "Perth"})
    assert (answer.status_code, paths(far_end)) == (200, "quote charge ship ship")
    assert far_end.bodies("/ship")[1] == {"to": "Perth", "receipt": "r1"}
    assert [call["recalled"] for call in shop.show(answer)["calls"]] == [True, True, False]


def test_a_retry_from_the_queue_only_does_the_rest(shop, far_end, order):
    far_end.answer(BUSY, BUSY, 200, path="/ship")
    assert shop.ended(shop.post("queued", order))["outcome"] == "delivered"
    assert paths(far_end) == "quote charge ship ship ship"


def test_a_read_is_made_afresh_while_no_write_rests_on_it(shop, far_end, order):
    far_end.answer(400, 200, path="/charge")
    assert [shop.post("orders", order).status_code for _ in range(2)] == [502, 200]
    first, second = far_end.bodies("/charge")
    assert second == first | {"rate": 2}


def test_a_keyed_write_keeps_its_key_until_it_has_definitely_failed_and_changed(shop, far_end, order):
    far_end.answer(BUSY, 400, 200, path="/charge")
    bodies = (order, order, order | {"amount": 6})
    assert [shop.post("keyed", body).status_code for body in bodies] == [502, 502, 200]
    first, second, third = (request.header("idempotency-key") for request in far_end.seen())
    assert first == second != third


def test_a_keyed_write_in_doubt_is_not_sent_changed(shop, far_end, order):
    far_end.answer(RESET, 503, 200, path="/charge")
    bodies = (order, order, order | {"amount": 6})
    assert [shop.post("keyed", body).status_code for body in bodies] == [502, 502, 409]
    assert far_end.bodies() == [order, order]


@pytest.mark.parametrize(("verdict", "amounts", "receipt"), [("resolve", [5], "r1"), ("retry", [5, 6], "r2")])
def test_a_finished_write_that_would_now_differ_waits_for_a_person(shop, far_end, order, verdict, amounts, receipt):
    far_end.answer(400, 200, path="/ship")
    shop.post("orders", order)
    parked = shop.post("orders", order | {"amount": 6})
    assert (parked.status_code, parked.json()["step"]) == (409, "charge")
    assert shop.post("orders", order).status_code == 409
    assert paths(far_end) == "quote charge ship"

    shop.installation.run("dead_letters", verdict, parked.headers["Farend-Delivery-Id"])
    assert replay(shop, "orders", order).headers["Idempotent-Replayed"] == "true"
    assert [body["amount"] for body in far_end.bodies("/charge")] == amounts
    assert far_end.bodies("/ship")[1:] == [{"to": "Leith", "receipt": receipt}]


@pytest.mark.parametrize("name", ["orders", "queued"])
@pytest.mark.parametrize(("verdict", "charges"), [("resolve", 1), ("retry", 2), ("discard", 2)])
def test_an_unknown_write_waits_for_a_person(shop, far_end, order, name, verdict, charges):
    far_end.answer(RESET, 200, path="/charge")
    first = shop.post(name, order)
    assert (shop.ended(first)["status"] if name == "queued" else first.status_code) == 504
    duplicate = shop.post(name, order)
    assert duplicate.status_code == 409 and "idempotency" in duplicate.json()["detail"]
    [letter] = shop.dead_letters(name)
    assert (letter["state"], letter["outcome"], paths(far_end)) == ("parked", "unknown", "quote charge")
    assert "idempotency" in letter["reason"]

    reply = ["--reply", "-"] if verdict == "resolve" else []
    shop.installation.run("dead_letters", verdict, letter["id"], *reply, stdin='{"receipt": "r1"}')
    if name == "queued":
        assert shop.ended(shop.post(name, order))["outcome"] == "delivered"
    else:
        replay(shop, name, order)
    assert (len(far_end.seen("/charge")), len(far_end.seen("/ship"))) == (charges, 1)


def test_neither_on_error_nor_ack_nor_a_bulk_retry_clears_an_unknown_write(shop, far_end):
    far_end.answer(500)
    accepted = shop.post("acking", {})
    assert shop.ended(accepted)["state"] == "parked"
    result = shop.installation.run("dead_letters", "retry", "--flow", f"{shop.slug}/acking")
    assert "Left parked: 1" in result.stderr
    assert shop.outcome(accepted)["state"] == "parked"
    far_end.only()


def test_a_handler_writes_once_for_a_message(shop, far_end, order):
    far_end.answer(400, 404, path="/charge")
    assert [shop.post("alerting", order).status_code for _ in range(2)] == [502, 502]
    assert paths(far_end) == "charge alert charge"


def test_a_new_version_does_not_repeat_a_write_of_the_old(tenant, receiver):
    tenant.publish(flow("orders", call("charge", into="a"), call("ship"), **KEY))
    receiver.answer(400, path="/ship")
    tenant.post("orders", {"id": 1})
    tenant.publish(flow("orders", call("check", into="a"), call("charge", into="a"), call("post"), **KEY))
    assert tenant.post("orders", {"id": 1}).status_code == 200
    assert paths(receiver) == "charge ship check post"


def test_renaming_a_step_does_not_repeat_its_write_and_an_equal_second_write_still_goes(tenant, receiver):
    def charge(name):
        return call(name, endpoint="{{ ctx.RECEIVER }}/charge", into=name.replace("-", "_"))

    tenant.publish(flow("orders", charge("charge"), charge("charge-too"), call("ship"), **KEY))
    receiver.answer(Answer(body={"receipt": "r1"}), 400, Answer(body={"receipt": "r2"}), path="/charge")
    receiver.answer(400, 200, path="/ship")
    tenant.post("orders", {"id": 1})
    ship = call("ship", "compose [assigns.bill.receipt, assigns.bill_too.receipt]")
    tenant.publish(flow("orders", charge("bill"), charge("bill-too"), ship, **KEY))

    assert [tenant.post("orders", {"id": 1}).status_code for _ in range(2)] == [502, 200]
    assert paths(receiver) == "charge charge charge ship ship"
    assert receiver.bodies("/ship") == [["r1", "r2"]] * 2
