"""A message with a dedup key is delivered once, however often it comes."""

from functools import partial

import pytest

from tests.far_end.callers import begin_post, status_on, together
from tests.far_end.calls import in_background
from tests.far_end.flow_text import call, flow, step
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

KEY = {"dedup_key": "{{ $.id }}"}
FLOWS = [
    flow("orders", call("orders", response_status=201, response_headers={"X-Made": "{{ uuid() }}"}), **KEY),
    flow("other", call("other"), **KEY),
    flow("brief", call("brief"), dedup_window="300ms", **KEY),
    flow("picky", step("keep", "condition $.keep"), call("picky"), **KEY),
    flow("later", call("later"), mode="queue", **KEY),
    flow("impatient", call("impatient"), **KEY),
    flow("forking", call("forking", into="told"), step("hand-over", "fork other")),
]


def delivery(answer):
    return answer.headers["Farend-Delivery-Id"]


def test_a_duplicate_gets_the_answer_of_the_delivery_that_succeeded(shop, far_end):
    far_end.answer(400, Answer(body={"n": 1}), Answer(body={"n": 2}))
    failed, first, again = (shop.post("orders", {"id": "a", "try": number}) for number in range(3))
    assert [body["try"] for body in far_end.bodies()] == [0, 1]
    assert (failed.status_code, again.status_code, again.content) == (502, 201, b'{"n":1}')
    assert delivery(again) == delivery(first) != delivery(failed)
    assert again.headers.pop("Idempotent-Replayed") == "true"
    assert dict(again.headers, date="") == dict(first.headers, date="")

    replay, success, _ = (shop.show(row["id"]) for row in shop.journal("--flow", "orders", "--key", "a"))
    assert (replay["outcome"], replay["original"]) == ("replayed", delivery(first))
    assert (success["attempt"], success["previous"]) == (2, delivery(failed))


def test_duplicates_that_arrive_together_run_once_and_all_get_the_answer(shop, far_end):
    far_end.answer(Answer(delay=0.2))
    answers = together(*[partial(shop.post, "orders", {"id": "crowd"})] * 10)
    assert len({(answer.status_code, answer.headers["X-Made"], delivery(answer)) for answer in answers}) == 1
    assert sum("Idempotent-Replayed" in answer.headers for answer in answers) == 9
    far_end.only()


def test_when_the_first_of_a_crowd_fails_just_one_other_runs(shop, far_end):
    far_end.answer(Answer(429, delay=0.2), 200)
    answers = together(*[partial(shop.post, "orders", {"id": "second-wind"})] * 5)
    assert sorted(answer.status_code for answer in answers) == [201, 201, 201, 201, 502]
    assert len(far_end.seen()) == 2


def test_a_duplicate_waits_no_longer_than_the_timeout(shop, far_end):
    far_end.answer(Answer(hold=True))
    with begin_post(shop, "impatient", "Content-Type: application/json", "Content-Length: 8") as first:
        first.sendall(b'{"id":1}')
        far_end.wait_for(1)
        shop.publish(flow("impatient", call("impatient"), timeout="100ms", **KEY))
        answer = shop.post("impatient", {"id": 1})
        assert (answer.status_code, answer.headers["Retry-After"]) == (409, "1")
        far_end.release()
        assert status_on(first) == 200
    assert shop.post("impatient", {"id": 1}).headers["Idempotent-Replayed"] == "true"
    far_end.only()


def test_a_key_is_text_and_belongs_to_one_flow_of_one_tenant(shop, far_end, tenant, receiver):
    tenant.publish(flow("orders", call("orders"), **KEY))
    odd = "x" * 5000 + "\0"
    for key in (7, "7", "07", odd, odd, odd + "y"):
        assert shop.post("orders", {"id": key}).status_code == 201
    shop.post("other", {"id": 7})
    tenant.post("orders", {"id": 7})
    assert [body["id"] for body in far_end.bodies()] == [7, "07", odd, odd + "y", 7]
    receiver.only()


@pytest.mark.parametrize("name", ["orders", "later"])
def test_a_message_without_its_key_is_rejected(shop, far_end, name):
    answers = [shop.post(name, body) for body in ({}, {"id": None}, {"id": ""}, {"id": {"a": 1}}, b"{broken")]
    assert [answer.status_code for answer in answers] == [400] * 5
    assert all("dedup_key" in answer.json()["detail"] for answer in answers[:4])
    assert far_end.seen() == []


def test_a_key_is_free_again_after_its_window(shop, far_end):
    shop.post("brief", {"id": 1})
    eventually(lambda: "Idempotent-Replayed" not in shop.post("brief", {"id": 1}).headers)
    first, second = far_end.seen()
    assert second.time - first.time >= 0.3


def test_a_filtered_message_is_replayed_too(shop, far_end):
    answers = [shop.post("picky", {"id": 1, "keep": keep}) for keep in (False, True)]
    assert ([answer.status_code for answer in answers], far_end.seen()) == ([204, 204], [])


def test_on_the_queue_a_duplicate_gets_the_same_receipt_before_and_after_delivery(shop, far_end):
    far_end.answer(Answer(hold=True))
    answers = together(*[partial(shop.post, "later", {"id": 1})] * 5)
    far_end.release()
    assert shop.ended(answers[0])["outcome"] == "delivered"
    answers.append(shop.post("later", {"id": 1}))
    [(status, *_)] = {(each.status_code, each.content, each.headers["Location"], delivery(each)) for each in answers}
    assert (status, shop.outcome(answers[0])["status"]) == (202, 200)
    far_end.only()


def test_a_fork_is_delivered_although_a_delivery_that_held_its_key_then_fails(shop, far_end):
    far_end.answer(Answer(400, hold=True), 200, path="/other")
    holder = in_background(shop.post, "other", {"id": "shared", "from": "caller"})
    far_end.wait_for(1, "/other")
    forking = in_background(shop.post, "forking", {"id": "shared", "from": "fork"})
    far_end.wait_for(1, "/forking")
    with pytest.raises(TimeoutError):
        forking.result(0.3)
    far_end.release()

    assert (holder.result().status_code, forking.result().status_code) == (502, 200)
    assert [request.json()["from"] for request in far_end.wait_for(2, "/other")] == ["caller", "fork"]
