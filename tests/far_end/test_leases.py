"""Who may work on a message when its holder is slow, paused or dead."""

import itertools
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from tests.far_end.calls import DEDUP, GET, KEYED, POST, PUT, QUEUE, SYNC, calling, in_background
from tests.far_end.flow_text import call, flow, step
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

LEASE = 1.5
HELD = Answer(hold=True)


@pytest.fixture
def tenant(new_installation, receiver):
    """Of an installation with a short lease, and no node yet."""
    return new_installation(FAREND_LEASE=LEASE).tenant(receiver)


def pause(installation, node):
    """Between two transactions: SQLite has one writer at a time, so a pause within one would stop every node."""

    def paused():
        node.freeze()
        if installation.database:
            return True
        with closing(
            sqlite3.connect(installation.home / "farend.sqlite3", timeout=0.1, isolation_level=None)
        ) as database:
            try:
                return database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                node.signal(signal.SIGCONT)

    eventually(paused)


def delivered(tenant, flow):
    return tenant.journal("--flow", flow, "--outcome", "delivered")


def test_a_live_holder_keeps_its_message_through_a_step_longer_than_the_lease(tenant, receiver):
    tenant.publish(calling("sync", DEDUP, slow=PUT), calling("queued", QUEUE, slow=PUT))
    first, second = tenant.installation.start(), tenant.installation.start()
    receiver.answer(Answer(delay=2 * LEASE))

    tenant.post("queued", {"id": 1}, server=first)
    original = in_background(tenant.post, "sync", {"id": 1}, server=first)
    receiver.wait_for(2)
    duplicate = tenant.post("sync", {"id": 1}, server=second)

    assert (original.result().status_code, duplicate.headers["Idempotent-Replayed"]) == (200, "true")
    eventually(lambda: delivered(tenant, "queued"))
    assert sorted(request.path for request in receiver.seen()) == ["/queued/slow", "/sync/slow"]


def test_a_holder_that_was_paused_can_neither_start_a_write_nor_commit(tenant, receiver):
    installation = tenant.installation
    tenant.publish(
        calling("reading", QUEUE, look=GET, charge=POST),
        calling("writing", QUEUE, reserve=KEYED) + step("hand-over", "fork afterwards"),
        calling("sync", DEDUP, look=GET, charge=POST),
        calling("afterwards", SYNC, tell=POST),
    )
    held = ["/reading/look", "/writing/reserve", "/sync/look"]
    for path in held:
        receiver.answer(HELD, 200, path=path)
    stale = installation.start()
    tenant.post("reading", {"id": 1})
    tenant.post("writing", {"id": 2})
    first_caller = in_background(tenant.post, "sync", {"id": 3}, server=stale)
    receiver.wait_for(len(held))

    pause(installation, stale)
    successor = installation.start()
    second_answer = tenant.post("sync", {"id": 3})
    eventually(lambda: delivered(tenant, "reading") and delivered(tenant, "afterwards"))
    receiver.release()
    stale.signal(signal.SIGCONT)

    assert (first_caller.result().status_code, second_answer.status_code) == (504, 200)
    assert stale.stop() == 0
    replay = tenant.post("sync", {"id": 3}, server=successor)
    assert replay.headers["Farend-Delivery-Id"] == second_answer.headers["Farend-Delivery-Id"]
    for path in ("/reading/charge", "/sync/charge", "/afterwards/tell"):
        receiver.only(path)
    assert len({(request.header("idempotency-key"), request.body) for request in receiver.seen(held[1])}) == 1
    assert [len(delivered(tenant, flow)) for flow in ("reading", "writing", "sync", "afterwards")] == [1, 1, 1, 1]
    assert tenant.dead_letters() == []


def test_a_crash_during_a_callers_write_parks_it_although_nobody_sends_it_again(tenant, receiver):
    tenant.publish(calling("order", DEDUP, reserve=POST, charge=POST, ship=POST))
    receiver.answer(HELD, path="/order/charge")
    node = tenant.installation.start()
    caller = in_background(tenant.post, "order", {"id": 7})
    receiver.wait_for(2)
    node.kill()
    assert isinstance(caller.exception(), httpx.TransportError)
    tenant.installation.start()

    [letter] = eventually(lambda: tenant.dead_letters())
    assert (letter["state"], letter["outcome"]) == ("parked", "unknown")
    assert "`charge`" in letter["reason"] and "idempotency" in letter["reason"]
    assert tenant.show(letter["delivery"])["received"]["body"] == '{"id":7}'
    assert tenant.post("order", {"id": 7}).status_code == 409

    tenant.installation.run("dead_letters", "resolve", letter["id"])
    eventually(lambda: delivered(tenant, "order"))
    assert tenant.post("order", {"id": 7}).headers["Idempotent-Replayed"] == "true"
    assert [request.path for request in receiver.seen()] == ["/order/reserve", "/order/charge", "/order/ship"]


def test_a_crash_parks_a_write_that_has_left_but_not_one_that_waited_for_memory(new_installation, receiver):
    site = new_installation(FAREND_LEASE=LEASE, FAREND_MEMORY_BUDGET="256KiB")
    tenant = site.tenant(receiver)
    tenant.publish(calling("order", QUEUE, charge=POST))
    receiver.answer(HELD, 200)
    node = site.start()
    first, second = ({"id": number, "filler": "x" * 40_000} for number in (1, 2))
    tenant.post("order", first)
    receiver.wait_for(1)
    waiting = tenant.post("order", second)
    eventually(lambda: len(site.sql("SELECT 1 FROM flows_message WHERE state = 'running'")) == 2)
    node.kill()
    site.start()

    assert tenant.ended(waiting)["outcome"] == "delivered"
    [letter] = eventually(lambda: tenant.dead_letters())
    assert (letter["state"], receiver.bodies()) == ("parked", [first, second])
    site.run("dead_letters", "retry", letter["id"])
    assert receiver.wait_for(3)[2].json() == first


def test_attempts_that_crashed_count_towards_giving_a_message_up(tenant, receiver):
    tenant.publish(calling("order", QUEUE | {"queue_max_attempts": 2}, store=PUT))
    receiver.answer(HELD)
    node = tenant.installation.start()
    tenant.post("order", {"id": 7})
    for attempt in (1, 2):
        receiver.wait_for(attempt)
        node.kill()
        node = tenant.installation.start("run_worker")

    [letter] = eventually(lambda: tenant.dead_letters())
    assert letter["state"] == "dead" and "stopped before it had finished" in letter["reason"]
    assert [request.body for request in receiver.seen()] == [b'{"id":7}'] * 2


@pytest.mark.parametrize("mode", [QUEUE, {}], ids=["queued", "sync"])
def test_an_intent_that_came_with_the_claim_is_taken_back_unless_the_write_follows(new_installation, receiver, mode):
    site = new_installation(FAREND_LEASE=LEASE)
    tenant = site.tenant(receiver)
    steps = call("look", method="GET", into="seen") + "when: $.looks\n", call("charge")
    tenant.publish(flow("order", *steps, dedup_key="{{ $.id }}", **mode))
    receiver.answer(lambda request: HELD if request.json().get("hangs") else 200, path="/charge")
    node, numbers = site.start(), itertools.count()

    def stuck_with_an_early_intent(**body):
        """Sends a healthy message, and one more at once, until that one's claim has brought an intent."""
        for _ in range(50):
            before = len(receiver.seen("/charge"))
            for _ in range(5):
                tenant.post("order", {"id": next(numbers), "looks": False})
            receiver.wait_for(before + 5, "/charge")
            eventually(lambda: len(site.sql(unfinished)) == len(stuck))
            stuck.append(body | {"id": next(numbers)})
            seen = len(receiver.seen())
            pool.submit(tenant.post, "order", stuck[-1])
            receiver.wait_for(seen + 1)
            if site.sql(f"{unfinished} ORDER BY seq DESC")[0][0] == "charge":
                return
        pytest.fail("no claim brought an intent")

    unfinished, stuck = "SELECT first_write FROM flows_message WHERE state != 'done'", []
    receiver.answer(HELD, path="/look")
    with ThreadPoolExecutor(100) as pool:
        stuck_with_an_early_intent(looks=True)
        eventually(lambda: site.sql("SELECT 1 FROM flows_effect"), what="the intent to be taken back")
        stuck_with_an_early_intent(looks=False, hangs=True)
        node.kill()
    receiver.release()
    site.start()
    for body in stuck:
        eventually(lambda body=body: tenant.post("order", body).status_code in (200, 202, 409))
    eventually(lambda: not site.sql("SELECT 1 FROM flows_message WHERE due IS NOT NULL"))
    charged = [body["id"] for body in receiver.bodies("/charge")]
    assert sorted(charged) == list(range(next(numbers)))
    assert len(tenant.dead_letters()) == sum("hangs" in body for body in stuck)
