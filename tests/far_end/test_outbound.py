"""How a call's end becomes the caller's answer, and when the call is made again."""

import socket

import pytest

from tests.far_end.callers import begin_post
from tests.far_end.flow_text import call, fault, flow, step
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually

RETRY = {"attempts": 3, "initial": "10ms", "max": "2s"}
RESET = Answer(reset=True)
RULES = 'validate $.id != null | "no id" | syntactic\n$.n > 0 | "not positive" | semantic'
FLOWS = [
    flow("once", call("once")),
    flow("none", call("none", retry=RETRY)),
    flow("keyed", call("keyed", retry=RETRY, idempotency="keyed")),
    flow("own-key", call("own", retry=RETRY, idempotency="keyed", idempotency_key="order-{{ $.id }}")),
    flow("put", call("put", retry=RETRY, method="PUT")),
    flow("accepting", call("find", accept=[404]), step("tell", "compose {status: response.status}")),
    flow("hasty", call("hasty", timeout="300ms")),
    flow("hasty-read", call("hasty", timeout="300ms", method="GET")),
    flow("short", call("first"), call("second"), timeout="300ms"),
    flow("checked", step("check", RULES), step("keep", "condition $.n < 9"), call("send", "compose {n: $.n + $.id}")),
    flow("careless", call("first", on_error="continue"), call("second")),
    flow("two", call("first"), call("second")),
    flow("alerting", call("send", "compose {sent: true}"), fault(call("alert", "compose {was: $, why: error.body}"))),
    flow("explaining", call("send"), fault(step("explain", "compose {step: error.step}"))),
    flow("softening", call("send"), fault(step("soften", response_status=200)), dedup_key="{{ $.id }}"),
]


def test_each_outcome_has_its_status_and_its_journal_row(shop, far_end):
    cases = [
        ({"id": 1, "n": 1}, 200, "delivered"),
        ({"id": 1, "n": 9}, 204, "filtered"),
        (b"{broken", 400, "rejected"),
        ({"n": 1}, 400, "rejected"),
        ({"id": 1, "n": 0}, 422, "rejected"),
        ({"id": "x", "n": 1}, 500, "failed"),
    ]
    answers = [shop.post("checked", body) for body, _, _ in cases]
    rows = {row["id"]: row for row in shop.journal("--flow", "checked")}
    for answer, (_, status, outcome) in zip(answers, cases, strict=True):
        row = rows[answer.headers["Farend-Delivery-Id"]]
        assert (answer.status_code, row["status"], row["outcome"]) == (status, status, outcome)
    for answer in answers[2:]:
        assert answer.headers["Content-Type"] == "application/problem+json"
        assert answer.json()["step"] in ("check", "send")
    assert far_end.only().json() == {"n": 2}


@pytest.mark.parametrize(
    ("reply", "unsafe", "safe"),
    [
        *((status, (200, 1), (200, 1)) for status in (201, 204)),
        *((status, (502, 3), (502, 3)) for status in (408, 425, 429, BUSY)),
        *((status, (502, 1), (502, 1)) for status in (301, 400, 404, 409)),
        *((status, (504, 1), (502, 1)) for status in (302, 303)),
        *((reply, (504, 1), (502, 3)) for reply in (500, 502, 503, 504, RESET)),
    ],
)
def test_a_call_is_repeated_only_if_it_may_succeed_and_cannot_count_twice(shop, far_end, reply, unsafe, safe):
    far_end.answer(reply)
    for name, wanted in (("none", unsafe), ("keyed", safe), ("put", safe)):
        status = shop.post(name, {"id": 7}).status_code
        assert (status, len(far_end.seen(f"/{name}"))) == wanted, name
    assert {request.body for request in far_end.seen()} == {b'{"id":7}'}


def test_without_retry_a_call_is_made_once(shop, far_end):
    far_end.answer(Answer(503, headers={"Retry-After": "7"}), 200)
    answer = shop.post("once", {})
    assert (answer.status_code, answer.headers["Retry-After"], len(far_end.seen())) == (502, "7", 1)


def test_repeats_share_an_idempotency_key_and_messages_do_not(shop, far_end):
    far_end.answer(RESET, 500, 200)
    assert [shop.post("keyed", {"id": 7}).status_code for _ in range(2)] == [200, 200]
    shop.post("own-key", {"id": 7})
    first, second, third, other, own = (request.header("idempotency-key") for request in far_end.seen())
    assert first == second == third != other
    assert own == "order-7"


def test_a_step_waits_as_long_as_it_is_asked_to_or_gives_up(shop, far_end):
    far_end.answer(Answer(429, headers={"Retry-After": "1"}), Answer(429, headers={"Retry-After": "60"}))
    assert shop.post("none", {}).status_code == 502
    first, second = far_end.seen()
    assert second.time - first.time >= 0.99


def test_an_accepted_status_is_a_result(shop, far_end):
    far_end.answer(404)
    assert shop.post("accepting", {}).json() == {"status": 404}


def test_a_timeout_leaves_a_write_unknown_and_a_read_failed(shop, far_end):
    far_end.answer(Answer(hold=True))
    for name, outcome in (("hasty", "unknown"), ("hasty-read", "failed"), ("short", "unknown")):
        answer = shop.post(name, {})
        assert (answer.status_code, shop.show(answer)["outcome"]) == (504, outcome)
        assert ("idempotency" in answer.json()["detail"]) == (outcome == "unknown")
    assert [request.path for request in far_end.seen()] == ["/hasty", "/hasty", "/first"]


def test_on_error_swallows_a_refusal_but_never_an_unknown_write(shop, far_end):
    far_end.answer(400, RESET, path="/first")
    assert [shop.post("careless", {}).status_code for _ in range(2)] == [200, 504]
    far_end.only("/second")
    assert shop.dead_letters("careless") == []


def test_a_delivery_goes_on_when_its_caller_hangs_up(shop, far_end):
    far_end.answer(Answer(hold=True), path="/first")
    with begin_post(shop, "two", "Content-Length: 0"):
        far_end.wait_for(1)
    shop.post("once", {})
    far_end.release()
    [row] = eventually(lambda: shop.journal("--flow", "two"))
    assert row["outcome"] == "delivered"
    far_end.only("/second")


def test_a_handler_sees_the_message_as_the_step_found_it_and_both_errors_are_kept(shop, far_end):
    far_end.answer(Answer(400, {"no": "stock"}))
    answer = shop.post("alerting", {"id": 7})
    assert far_end.only("/alert").json() == {"was": {"id": 7}, "why": {"no": "stock"}}
    assert (answer.status_code, answer.json()["step"]) == (502, "send")
    row = shop.show(answer)
    assert (row["error"]["step"], row["fault_error"]["step"]) == ("send", "alert")


def test_a_handler_may_change_the_body_or_the_status_but_makes_no_success(shop, far_end):
    far_end.answer(400, 400, 200)
    explained, softened = shop.post("explaining", {}), shop.post("softening", {"id": 7})
    assert (explained.status_code, explained.json()) == (502, {"step": "send"})
    assert (softened.status_code, shop.show(softened)["outcome"]) == (200, "failed")
    assert shop.post("softening", {"id": 7}).json() == {"ok": True}


def test_a_far_end_that_is_down_is_a_definite_failure_whose_address_stays_inside(tenant):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        tenant.config("RECEIVER", f"http://127.0.0.1:{closed.getsockname()[1]}")
        tenant.publish(flow("orders", call("orders")))
        answer = tenant.post("orders", {})
    assert (answer.status_code, answer.json()["kind"]) == (502, "retryable")
    assert "refused" in answer.text and "127.0.0.1" not in answer.text


def test_loopback_is_closed_to_a_tenant_as_soon_as_its_rule_goes(installation, tenant, receiver):
    tenant.publish(flow("orders", call("orders")))
    assert tenant.post("orders", {}).status_code == 200
    installation.run("tenant", "disallow", tenant.slug, "127.0.0.1")
    installation.settle()
    answer = tenant.post("orders", {})
    assert answer.status_code == 502 and "127.0.0.1" not in answer.text
    assert f"farend tenant allow {tenant.slug}" in answer.json()["detail"]
    receiver.only()
