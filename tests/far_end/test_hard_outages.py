"""No message is left waiting, or is worn out, by the rules that spare a far end."""

import time

import pytest

from tests.far_end.accounts import add_connection
from tests.far_end.flow_text import call, flow, step, subflow
from tests.far_end.receiver import Answer, Receiver
from tests.far_end.test_far_end_health import FIND, KEYED, QUEUE, ids_at, left, send, state
from tests.support import eventually, free_port


@pytest.mark.database
@pytest.mark.parametrize("backoff", ["1s", "2h"])
def test_the_backlog_does_not_wait_for_the_checks_of_writes_in_doubt(tenant, receiver, backoff):
    tenant.publish(
        flow(
            "orders",
            call("take", on_unknown={"check": "find", "after": "1h"}),
            FIND,
            mode="queue",
            queue_backoff=backoff,
        )
    )
    receiver.answer(502)
    receiver.probe_answer = Answer(502)
    send(tenant, "orders", range(30))
    eventually(lambda: state(tenant) == "down" and receiver.probes and not left(tenant, "state = 'running'"))
    in_doubt = len(receiver.seen())
    receiver.answer(200)
    receiver.probe_answer = Answer()
    eventually(lambda: left(tenant) == in_doubt)
    assert ids_at(receiver) == list(range(30))


def test_messages_follow_the_far_end_of_a_flow_that_they_call(tenant, receiver):
    tenant.config("RECEIVER", f"http://127.0.0.1:{free_port()}")
    tenant.publish(flow("inner", call("take")), flow("orders", step("on", "call_flow inner"), **QUEUE, config=[]))
    send(tenant, "orders", range(20))
    eventually(lambda: state(tenant) == "down" and left(tenant, "awaits IS NOT NULL AND state = 'waiting'") == 20)
    tenant.config("RECEIVER", receiver.url)
    eventually(lambda: not left(tenant))
    assert ids_at(receiver) == list(range(20))


def test_bad_messages_do_not_shut_a_far_end_again_each_time_that_it_reopens(tenant, receiver):
    tenant.publish(flow("orders", call("take", **KEYED), **QUEUE))
    receiver.answer(lambda request: 500 if request.json()["id"] < 5 else 200)
    send(tenant, "orders", range(5))
    eventually(lambda: state(tenant) == "failing")
    for number in range(10, 15):
        assert tenant.ended(*send(tenant, "orders", [number]))["outcome"] == "delivered"
        eventually(lambda: not left(tenant, f"(state = 'running' OR due < {time.time()})"))
    assert ids_at(receiver).count(1) <= 4 and state(tenant) == "up"


def test_recovery_wakes_the_messages_of_every_flow_that_failed(tenant):
    port = free_port()
    tenant.config("RECEIVER", f"http://127.0.0.1:{port}")
    tenant.publish(*(flow(name, call("take"), **QUEUE) for name in "abc"))
    for number, name in enumerate("abc"):
        send(tenant, name, [number])
    eventually(lambda: state(tenant) == "down")
    with Receiver(port) as receiver:
        eventually(lambda: not left(tenant))
    assert ids_at(receiver) == [0, 1, 2]


def test_a_wait_for_room_does_not_use_up_the_time_of_a_slow_write(tenant, receiver):
    tenant.publish(flow("orders", call("take"), **QUEUE, timeout="4s"))
    receiver.answer(lambda request: Answer(delay=1.7 if len(receiver.seen()) <= 4 else 2.5))
    send(tenant, "orders", range(8))
    eventually(lambda: not left(tenant))
    assert (ids_at(receiver), tenant.dead_letters()) == (list(range(8)), [])


def test_messages_that_read_before_they_write_get_through_a_rate_limit(tenant, receiver):
    add_connection(tenant, "http", "main", "--base-url", receiver.url, "--rate-limit", "2/s")
    look = call("look", method="GET", connection="main", into="look")
    tenant.publish(
        flow("orders", look, look.replace("look", "more"), call("take", connection="main"), **QUEUE, timeout="2s")
    )
    send(tenant, "orders", range(3))
    eventually(lambda: not left(tenant))
    assert (ids_at(receiver, "/take"), len(receiver.seen())) == ([0, 1, 2], 9)


def test_a_loop_of_reads_gets_through_the_pauses_that_a_far_end_asks_for(tenant, receiver):
    look = call("look", method="GET", retry=3)
    loop = step("all", "foreach over: $\ndo: one\nconcurrency: 2")
    tenant.publish(flow("orders", loop, call("take"), subflow("one", look), **QUEUE))
    taken = []

    def four_a_second(request):
        if sum(each > request.time - 1 for each in taken) >= 4:
            return Answer(429, headers={"Retry-After": "1"})
        taken.append(request.time)
        return 200

    receiver.answer(four_a_second, path="/look")
    assert tenant.ended(tenant.post("orders", list(range(10))))["outcome"] == "delivered"
    assert len(taken) == 10


def test_good_messages_get_past_a_run_of_bad_ones(tenant, receiver):
    tenant.publish(flow("orders", call("take", **KEYED), **QUEUE, queue_concurrency=1))
    receiver.answer(lambda request: 500 if request.json()["id"] < 12 else 200)
    send(tenant, "orders", range(12))
    eventually(lambda: state(tenant) == "failing")
    assert {tenant.ended(each)["outcome"] for each in send(tenant, "orders", range(12, 15))} == {"delivered"}
