"""Accepted now, delivered later: retries, order, and sharing the workers."""

import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from tests.far_end.flow_text import call, flow
from tests.far_end.receiver import BUSY, Answer, Receiver
from tests.support import eventually

pytestmark = pytest.mark.database

QUEUE = {"mode": "queue", "queue_backoff": "10ms"}
FLOWS = [
    flow("orders", call("orders"), **QUEUE),
    flow("doubling", call("doubling"), mode="queue", queue_backoff="50ms"),
    flow("whole", call("whole", "compose [$, headers.site, query.q, params.id]"), path="/{id}", **QUEUE),
    flow("ordered", call("ordered"), queue_order_key="{{ $.key }}", **QUEUE),
    flow("narrow", call("narrow"), queue_concurrency=2, **QUEUE),
    flow("open", call("open"), auth="public", **QUEUE),
]


def numbers(far_end, key):
    return [body["n"] for body in far_end.bodies() if body["key"] == key]


def test_the_receipt_leads_to_the_outcome(shop, far_end):
    far_end.answer(Answer(hold=True))
    accepted = shop.post("orders", {"id": 7})
    assert (accepted.status_code, accepted.json()["location"]) == (202, accepted.headers["Location"])
    assert shop.show(accepted)["outcome"] == "queued"
    far_end.wait_for(1)
    assert shop.outcome(accepted).items() >= {"outcome": "queued", "state": "running"}.items()
    far_end.release()
    outcome = shop.ended(accepted)
    assert outcome.items() >= {"outcome": "delivered", "state": "done", "status": 200}.items()
    assert shop.show(outcome["delivery"])["calls"][0]["sent"]["body"] == '{"id":7}'
    # With no dedup key, nothing but the journal remains.
    assert shop.installation.sql(f"SELECT 1 FROM flows_message WHERE id = '{outcome['id']}'") == []


def test_the_sender_of_a_public_flow_needs_no_key_for_the_outcome(installation, shop, far_end):
    accepted = shop.post("open", {}, key=None)
    shop.ended(accepted)
    assert installation.client.get(installation.url + accepted.headers["Location"]).json()["outcome"] == "delivered"


def test_every_attempt_has_the_whole_request(shop, far_end):
    far_end.answer(BUSY, 200)
    large = {"text": "x" * 100_000}
    shop.ended(shop.post("whole/7?q=why", large, headers={"Site": "north"}))
    assert far_end.bodies() == [[large, "north", "why", "7"]] * 2


def test_the_wait_doubles(shop, far_end):
    far_end.answer(BUSY, BUSY, BUSY, BUSY, 200)
    shop.ended(shop.post("doubling", {}))
    waits = [later.time - earlier.time for earlier, later in pairwise(far_end.seen())]
    assert all(wait >= least for wait, least in zip(waits, (0.04, 0.08, 0.16, 0.32), strict=True))


def test_no_attempt_comes_before_retry_after_and_junk_there_is_ignored(shop, far_end):
    date = int(time.time()) + 2
    asks = ["1", formatdate(date, usegmt=True), "soon"]

    def answer(request):
        first = far_end.bodies().count(request.json()) == 1
        return Answer(429, headers={"Retry-After": request.json()["ask"]}) if first else 200

    far_end.answer(answer)
    for accepted in [shop.post("orders", {"ask": ask}) for ask in asks]:
        assert shop.ended(accepted)["outcome"] == "delivered"
    seconds, dated, junk = ([each.time for each in far_end.seen() if each.json()["ask"] == ask] for ask in asks)
    assert (seconds[1] - seconds[0] >= 1, dated[1] >= date, len(junk)) == (True, True, 2)


def test_equal_order_keys_go_in_order_through_retries(shop, far_end):
    far_end.answer(lambda request: 429 if far_end.bodies().count(request.json()) == 1 else 200)
    accepted = [shop.post("ordered", {"key": key, "n": n}) for n in range(8) for key in "abc"]
    for last in accepted[-3:]:
        shop.ended(last)
    assert [numbers(far_end, key) for key in "abc"] == [sorted([*range(8)] * 2)] * 3


def test_a_dead_letter_holds_back_its_own_key_until_it_is_dealt_with(installation, shop, far_end):
    far_end.answer(lambda request: 400 if request.json()["n"] == 0 else 200)
    sent = [("retried", 0), ("dropped", 0), ("retried", 1), ("dropped", 1), ("free", 1)]
    retried, dropped, *held, free = (shop.post("ordered", {"key": key, "n": n}) for key, n in sent)
    assert [shop.ended(each)["state"] for each in (retried, dropped, free)] == ["dead", "dead", "done"]
    assert [shop.outcome(each)["state"] for each in held] == ["blocked", "blocked"]

    far_end.answer(200)
    installation.run("dead_letters", "retry", retried.json()["id"])
    installation.run("dead_letters", "discard", dropped.json()["id"])
    assert [shop.ended(each)["outcome"] for each in held] == ["delivered", "delivered"]
    assert (numbers(far_end, "retried"), numbers(far_end, "dropped")) == ([0, 0, 1], [0, 1])
    assert shop.outcome(dropped).items() >= {"state": "done", "outcome": "failed"}.items()


def test_a_flow_runs_no_more_messages_at_once_than_it_allows(shop, far_end):
    far_end.answer(Answer(hold=True), path="/narrow")
    accepted = [shop.post("narrow", {"n": n}) for n in range(6)]
    far_end.wait_for(2)
    shop.ended(shop.post("orders", {}))
    assert [shop.outcome(each)["state"] for each in accepted] == ["running"] * 2 + ["waiting"] * 4
    far_end.release()
    assert {shop.ended(each)["outcome"] for each in accepted} == {"delivered"}
    assert len(far_end.seen("/narrow")) == 6


def test_a_stuck_far_end_and_a_backlog_leave_workers_for_another_tenant(new_installation, receiver):
    site = new_installation(FAREND_WORKER_CONCURRENCY=8)
    site.start("run_all")
    with Receiver() as stuck:
        stuck.answer(Answer(hold=True))
        hog, other = site.tenant(stuck), site.tenant(receiver)
        hog.publish(*(flow(name, call(name), **QUEUE) for name in "ab"))
        other.publish(flow("orders", call("orders"), **QUEUE))
        for name in "ab" * 20:
            hog.post(name, {})
        stuck.wait_for(2)
        for accepted in [other.post("orders", {}) for _ in range(20)]:
            assert other.ended(accepted)["outcome"] == "delivered"
        assert len(stuck.seen()) < 8
        stuck.release()
        stuck.wait_for(40)


def test_the_queue_of_a_disabled_tenant_rests(installation, shop, far_end, tenant, receiver):
    tenant.publish(flow("orders", call("orders"), queue_concurrency=1, **QUEUE))
    receiver.answer(Answer(hold=True))
    first, second = (tenant.post("orders", {"n": n}) for n in (1, 2))
    receiver.wait_for(1)
    installation.run("tenant", "disable", tenant.slug)
    installation.settle()
    receiver.release()
    eventually(lambda: tenant.journal("--outcome", "delivered"))
    shop.ended(shop.post("orders", {}))
    receiver.only()

    installation.run("tenant", "enable", tenant.slug)
    installation.settle()
    assert tenant.ended(first)["outcome"] == tenant.ended(second)["outcome"] == "delivered"
    assert receiver.bodies() == [{"n": 1}, {"n": 2}]
