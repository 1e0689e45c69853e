"""A far end's limits hold across processes, and queued messages wait for them."""

import time

import pytest

from tests.far_end.accounts import Provider, add_connection
from tests.far_end.flow_text import call, flow, step, subflow
from tests.far_end.receiver import Answer
from tests.far_end.test_far_end_health import QUEUE, attempts, ids_at, left, send, state
from tests.support import eventually

CLIENT = {"client_id": "the-client", "client_secret": "the-secret-of-the-client"}


@pytest.mark.database
def test_two_processes_keep_to_one_rate_limit_and_no_message_fails(new_installation, receiver):
    site = new_installation()
    tenant = site.tenant(receiver)
    add_connection(tenant, "http", "main", "--base-url", receiver.url, "--rate-limit", "10/h")
    tenant.publish(flow("orders", call("take", connection="main"), **QUEUE))
    send(tenant, "orders", range(60), [site.start(), site.start()])
    eventually(lambda: state(tenant) == "paused" and left(tenant) == 50 and not left(tenant, "state = 'running'"))
    assert len(receiver.seen("/take")) == 10

    add_connection(tenant, "http", "main", "--yes", "--rate-limit", "25/s")
    eventually(lambda: not left(tenant), 30)
    assert ids_at(receiver, "/take") == list(range(60))
    assert [row["outcome"] for row in attempts(tenant)] == ["delivered"] * 60


def test_a_loop_that_waits_for_its_turns_does_not_run_out_of_time(tenant, receiver):
    add_connection(tenant, "http", "main", "--base-url", receiver.url, "--rate-limit", "4/s")
    each = subflow("one", call("take", connection="main"))
    tenant.publish(flow("orders", step("all", "foreach over: $\ndo: one"), each, timeout="2s", **QUEUE))
    tenant.post("orders", [{"id": number} for number in range(13)])
    eventually(lambda: not left(tenant), 30)
    assert (ids_at(receiver, "/take"), tenant.dead_letters()) == (list(range(13)), [])
    assert "failed" not in {row["outcome"] for row in attempts(tenant)}


@pytest.mark.parametrize(
    "refusal", [Answer(429), Answer(400, {"error": "invalid_grant"})], ids=["429", "invalid_grant"]
)
def test_a_token_endpoint_that_refuses_is_left_alone_until_there_are_new_credentials(tenant, receiver, refusal):
    Provider(receiver)
    receiver.answer(refusal, path="/token")
    settings = {"token_url": f"{receiver.url}/token"}
    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets=CLIENT, settings=settings)
    tenant.publish(flow("orders", call("orders", connection="main"), **QUEUE))
    send(tenant, "orders", range(20))
    eventually(lambda: state(tenant) != "up" and not left(tenant, "state = 'running'"))
    time.sleep(2.5)
    assert len(receiver.seen("/token")) <= 2

    Provider(receiver)
    add_connection(tenant, "http", "main", "--yes", secrets={"client_secret": "the-secret-that-works"})
    eventually(lambda: not left(tenant), 20)
    assert ids_at(receiver, "/orders") == list(range(20))
