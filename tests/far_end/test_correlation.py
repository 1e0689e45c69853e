"""A request whose reply comes as a message of its own."""

from functools import partial

import pytest

from tests.far_end.callers import together
from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

QUEUE = {"mode": "queue", "queue_backoff": "20ms"}
CLOSES = {"correlation_key": "ship:{{ $.id }}"}
CLOSING = (
    step("final", "condition $.progress == null"),
    step("check", 'validate $.tracking != null | "no tracking number" | semantic'),
    call("tell", "compose {to: correlation.state.to, tracking: $.tracking}"),
)
ALERT = call("alert", "compose {key: correlation.key, state: $}")


def book(deadline="1h", block=None, **keys):
    opens = {"correlation_open": "ship:{{ $.id }}", "correlation_state": {"to": "{{ $.to }}"}}
    return call("book", block, correlation_deadline=deadline, **opens, **keys)


FLOWS = [
    flow("book", book()),
    flow("book-once", book(), call("after"), dedup_key="{{ $.id }}"),
    flow("book-composed", book(block="compose {kg: $.kg * 1}"), call("after"), dedup_key="{{ $.id }}"),
    flow("book-briefly", book("100ms", correlation_on_timeout="late"), subflow("late", ALERT)),
    flow("book-for-flow", book("100ms", correlation_on_timeout="chase")),
    flow("book-for-a-second", book("1s", correlation_on_timeout="chase")),
    flow("chase", ALERT),
    flow("confirm", *CLOSING, **CLOSES),
    flow("confirm-later", *CLOSING, **CLOSES, **QUEUE),
    flow("confirm-handled", *CLOSING, fault(step("explain", "compose [error.kind, error.status]")), **CLOSES),
]


@pytest.fixture
def order(request):
    return {"id": request.node.name, "to": "Leith"}


@pytest.fixture
def reply(order):
    return {"id": order["id"], "tracking": "T1"}


def test_a_reply_finds_the_state_and_settles_it_once(shop, far_end, order, reply):
    assert shop.post("confirm", reply).status_code == 404
    opener = shop.post("book", order)
    closer = shop.post("confirm", reply)
    assert (closer.status_code, shop.post("confirm", reply).status_code) == (200, 409)
    assert far_end.only("/tell").json() == {"to": "Leith", "tracking": "T1"}
    assert shop.show(closer)["parent"] == opener.headers["Farend-Delivery-Id"]
    assert shop.post("confirm-handled", reply).json() == ["correlation", 409]


def test_a_corrected_reply_closes_it_after_failed_and_filtered_ones(shop, far_end, order, reply):
    shop.post("book", order)
    far_end.answer(400, 200, path="/tell")
    bodies = [reply | {"tracking": None}, reply | {"progress": 1}, reply, reply | {"tracking": "T2"}, reply]
    assert [shop.post("confirm-handled", body).status_code for body in bodies] == [422, 204, 502, 200, 409]
    assert [body["tracking"] for body in far_end.bodies("/tell")] == ["T1", "T2"]


def test_of_replies_that_come_together_one_closes_it(shop, far_end, order, reply):
    shop.post("book", order)
    far_end.answer(Answer(delay=0.1))
    answers = together(*[partial(shop.post, "confirm", reply)] * 5)
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409, 409]
    far_end.only("/tell")


def test_a_reply_may_overtake_the_answer(shop, far_end, order, reply):
    far_end.answer(lambda _: Answer(body={"callback": shop.post("confirm", reply).status_code}), path="/book")
    assert shop.post("book", order).json() == {"callback": 200}
    assert shop.post("confirm", reply).status_code == 409
    far_end.only("/tell")


def test_a_queued_reply_waits_for_its_opener_and_a_second_is_a_dead_letter(shop, far_end, order, reply):
    early = shop.post("confirm-later", reply)
    eventually(lambda: shop.outcome(early)["status"] == 404)
    shop.post("book", order)
    assert shop.ended(early)["outcome"] == "delivered"
    assert shop.ended(shop.post("confirm-later", reply)).items() >= {"state": "dead", "status": 409}.items()
    far_end.only("/tell")


def test_only_its_own_message_may_open_it_again_while_it_is_open(shop, far_end, order, reply):
    far_end.answer(400, 200, path="/after")
    assert [shop.post("book-once", order).status_code for _ in range(2)] == [502, 200]
    assert shop.post("book", order | {"to": "Perth"}).status_code == 409
    far_end.only("/book")
    shop.post("confirm", reply)
    assert shop.post("book", order | {"to": "Perth"}).status_code == 200
    shop.post("confirm", reply)
    assert [body["to"] for body in far_end.bodies("/tell")] == ["Leith", "Perth"]


def test_a_definite_failure_cancels_it_and_a_doubt_does_not(shop, far_end, order, reply):
    far_end.answer(400, Answer(reset=True), path="/book")
    statuses = [shop.post(name, order | reply).status_code for name in ("book", "confirm") * 2]
    assert statuses == [502, 404, 504, 200]


def test_a_bad_resend_does_not_cancel_what_the_first_attempt_has_booked(shop, far_end, order, reply):
    far_end.answer(400, path="/after")
    assert [shop.post("book-composed", order | {"kg": kg}).status_code for kg in (1, "one")] == [502, 500]
    assert shop.post("confirm", reply).status_code == 200


def test_discarding_its_message_cancels_it(installation, shop, far_end, order, reply):
    far_end.answer(500)
    installation.run("dead_letters", "discard", shop.post("book-once", order).headers["Farend-Delivery-Id"])
    assert shop.post("confirm", reply).status_code == 404


def test_another_tenant_cannot_close_it(shop, far_end, order, reply, tenant):
    tenant.publish(flow("confirm", *CLOSING, **CLOSES))
    shop.post("book", order)
    assert [each.post("confirm", reply).status_code for each in (tenant, shop)] == [404, 200]


def test_without_a_reply_the_timeout_handler_gets_the_state_once(shop, far_end):
    openers = {name: shop.post(name, {"id": name, "to": "Leith"}) for name in ("book-briefly", "book-for-flow")}
    far_end.wait_for(2, "/alert")
    for name, opener in openers.items():
        assert shop.post("confirm", {"id": name, "tracking": "T1"}).status_code == 410
        assert far_end.bodies("/alert").count({"key": f"ship:{name}", "state": {"to": "Leith"}}) == 1
        [row] = [row for row in shop.journal("--flow", name) if row["status"] == 410]
        assert (row["door"], row["parent"]) == ("timeout", opener.headers["Farend-Delivery-Id"])
    assert far_end.seen("/tell") == []


def test_a_reply_that_was_accepted_in_time_counts_though_it_finishes_late(shop, far_end, order, reply):
    far_end.answer(Answer(503, headers={"Retry-After": "2"}), 200, path="/tell")
    shop.post("book-for-a-second", order)
    assert shop.ended(shop.post("confirm-later", reply))["outcome"] == "delivered"
    assert [request.path for request in far_end.seen()] == ["/book", "/tell", "/tell"]
