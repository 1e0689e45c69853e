"""Messages that the queue gives up, the fault sequence's part in that, and the ways back."""

import pytest

from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import BUSY, Answer

pytestmark = pytest.mark.database

QUEUE = {"mode": "queue", "queue_backoff": "10ms", "queue_max_attempts": 3}
KEY = {"dedup_key": "{{ $.id }}"}
ALERT = fault(call("alert", "compose {step: error.step, status: error.status}"))
FLOWS = [
    flow("handled", call("send"), ALERT, **QUEUE),
    flow("acked", call("send"), ALERT, fault(step("settle", ack=True)), **QUEUE),
    flow("reading", call("send", "compose {n: $.n}"), **QUEUE),
    flow("revived", call("send"), **KEY, **QUEUE),
    flow("reordered", call("send"), queue_order_key="{{ $.key }}", **KEY, **QUEUE),
    flow("bulk", call("send"), **QUEUE),
    flow("changing", call("first", into="a"), call("send"), **KEY, **QUEUE),
    flow(
        "forking",
        step("main", "fork after"),
        call("send"),
        fault(step("handler", "fork alert")),
        subflow("after", call("after")),
        subflow("alert", call("alert")),
        **KEY,
    ),
]


def test_a_handler_leaves_retries_and_the_dead_letter_in_force(installation, shop, far_end):
    far_end.answer(Answer(503, {"error": "busy"}, BUSY.headers), path="/send")
    accepted = shop.post("handled", {"order": 7})
    outcome = shop.ended(accepted)
    assert outcome.items() >= {"state": "dead", "outcome": "failed", "status": 502}.items()
    assert [request.path for request in far_end.seen()] == ["/send"] * 3 + ["/alert"]
    assert far_end.only("/alert").json() == {"step": "send", "status": 503}
    [letter] = shop.dead_letters("handled")
    assert (letter["attempts"], letter["reason"]) == (3, "send: the far end answered 503")
    assert shop.show(letter["delivery"])["received"]["body"] == '{"order":7}'

    far_end.answer(200, path="/send")
    installation.run("dead_letters", "retry", letter["id"])
    assert shop.ended(accepted)["outcome"] == "delivered"
    assert (far_end.bodies("/send"), shop.dead_letters("handled")) == ([{"order": 7}] * 4, [])


def test_a_refusal_is_a_dead_letter_at_once_though_the_handler_succeeds(installation, shop, far_end):
    far_end.answer(400, path="/send")
    accepted = shop.post("handled", {"order": 8})
    assert shop.ended(accepted)["state"] == "dead"
    assert [request.path for request in far_end.seen()] == ["/send", "/alert"]
    assert "no write in doubt" in installation.refused("dead_letters", "resolve", accepted.json()["id"])
    installation.run("dead_letters", "discard", accepted.json()["id"])
    assert "there is no dead letter" in installation.refused("dead_letters", "retry", accepted.json()["id"])


def test_ack_settles_a_message_after_its_retries_unless_the_handler_fails(shop, far_end):
    far_end.answer(BUSY, path="/send")
    far_end.answer(200, 400, path="/alert")
    settled = shop.ended(shop.post("acked", {"n": 1}))
    assert (settled["state"], settled["outcome"], len(far_end.seen("/send"))) == ("done", "failed", 3)
    assert shop.dead_letters("acked") == []
    assert shop.ended(shop.post("acked", {"n": 2}))["state"] == "dead"


def test_an_unreadable_message_holds_up_no_other(shop, far_end):
    accepted = [shop.post("reading", body) for body in ({"n": 1}, b'{"n":', {"n": 3})]
    assert [shop.ended(each)["outcome"] for each in accepted] == ["delivered", "rejected", "delivered"]
    assert sorted(body["n"] for body in far_end.bodies()) == [1, 3]
    assert [letter["attempts"] for letter in shop.dead_letters("reading")] == [1]


def test_a_duplicate_revives_a_dead_letter_with_its_new_body(shop, far_end):
    far_end.answer(400, 200)
    first = shop.post("revived", {"id": 1, "n": "bad"})
    assert shop.ended(first)["state"] == "dead"
    second = shop.post("revived", {"id": 1, "n": "good"})
    assert (second.status_code, second.content) == (202, first.content)
    assert shop.ended(second)["outcome"] == "delivered"
    assert ([body["n"] for body in far_end.bodies()], shop.dead_letters("revived")) == (["bad", "good"], [])


def test_a_revived_message_with_another_order_key_frees_the_old_one(shop, far_end):
    far_end.answer(400, 200)
    shop.ended(shop.post("reordered", {"id": 1, "key": "a"}))
    held = shop.post("reordered", {"id": 2, "key": "a"})
    revived = shop.post("reordered", {"id": 1, "key": "b"})
    assert shop.ended(held)["outcome"] == shop.ended(revived)["outcome"] == "delivered"
    assert len(far_end.seen()) == 3


def test_a_revival_that_would_change_a_finished_write_is_parked_and_its_outcome_says_so(shop, far_end):
    far_end.answer(400, path="/send")
    shop.ended(shop.post("changing", {"id": 1, "n": 1}))
    outcome = shop.ended(shop.post("changing", {"id": 1, "n": 2}))
    assert (outcome["state"], outcome["status"]) == ("parked", 409)
    assert shop.show(outcome["delivery"])["error"]["kind"] == "changed"
    far_end.only("/first")


def test_dead_letters_can_be_retried_by_their_reason(installation, shop, far_end):
    far_end.answer(lambda request: request.json()["status"])
    accepted = [shop.post("bulk", {"status": status}) for status in (401, 401, 422)]
    assert {shop.ended(each)["state"] for each in accepted} == {"dead"}
    far_end.answer(200)
    result = installation.run("dead_letters", "retry", "--tenant", shop.slug, "--flow", "bulk", "--reason", "401")
    assert result.stdout == "Queued again: 2\n"
    assert [shop.ended(each)["state"] for each in accepted] == ["done", "done", "dead"]
    assert "either by their ids" in installation.refused("dead_letters", "retry")


def test_a_fork_in_the_handler_goes_once_and_one_in_the_main_sequence_only_with_success(shop, far_end):
    far_end.answer(400, 400, 200, path="/send")
    assert [shop.post("forking", {"id": 1}).status_code for _ in range(4)] == [502, 502, 200, 200]
    far_end.wait_for(5)
    shop.ended(shop.post("reading", {"n": 1}))
    assert (len(far_end.seen("/alert")), len(far_end.seen("/after"))) == (1, 1)
