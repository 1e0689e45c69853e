"""The operator's hand on the queue, by command and through the API."""

import csv
import getpass
import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.far_end.api.client import Api
from tests.far_end.flow_text import call, flow, step, subflow
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually

pytestmark = pytest.mark.database
QUEUE = {"mode": "queue", "queue_backoff": "1h"}
KEY = {"dedup_key": "{{ $.id }}"}
ORDER = {"queue_order_key": "{{ $.customer }}"}
RESET = Answer(reset=True)


def queue(tenant, *arguments):
    result = tenant.installation.run("queue", *arguments)
    tenant.installation.settle()
    return result


def listed(tenant, *filters):
    return tenant.installation.run("queue", "list", "--tenant", tenant.slug, "--json", *filters).rows()


def far_ends(tenant):
    return tenant.installation.run("far_ends", "list", "--tenant", tenant.slug, "--json").rows()


def backing_off(tenant, name, body):
    accepted = tenant.post(name, body)
    eventually(lambda: any(row["id"] == accepted.json()["id"] for row in listed(tenant, "--reason", "1 failed")))
    return accepted, accepted.json()["id"]


def test_a_paused_flow_accepts_and_rests_while_sync_callers_are_served(tenant, receiver):
    tenant.publish(flow("orders", call("take"), **QUEUE), flow("sync", call("now"), step("later", "fork orders")))
    for name in ("orders", "sync"):
        queue(tenant, "pause", f"{tenant.slug}/{name}")
    assert [tenant.post(name, {"id": 1}).status_code for name in ("orders", "sync")] == [202, 200]
    assert [(row["flow"], row["state"], row["due"], row["reason"]) for row in listed(tenant)] == [
        ("orders", "waiting", None, "its flow is paused")
    ] * 2
    assert "its flow is paused" in queue(tenant, "retry_now", "--tenant", tenant.slug).stderr
    assert [request.path for request in receiver.seen()] == ["/now"]

    fork = listed(tenant)[1]["id"]
    queue(tenant, "cancel", fork)
    [row] = tenant.journal("--key", fork)
    assert (row["door"], tenant.show(fork)["decisions"][0]["verdict"]) == ("fork", "cancelled")
    assert Api.of(tenant).post("flows/orders/resume")["paused"] is False
    eventually(lambda: not listed(tenant))
    assert receiver.only("/take").json() == {"id": 1}
    trail = tenant.installation.run("audit", "list", tenant.slug, "--flow", "orders", "--json").rows()
    assert {"flow.paused", "flow.resumed", "message.hurried", "message.cancelled"} <= {row["action"] for row in trail}


def test_a_message_that_backs_off_says_why_and_is_hurried_or_cancelled(tenant, receiver):
    tenant.publish(flow("orders", call("take"), **QUEUE, **ORDER))
    receiver.answer(BUSY, BUSY, 200)
    first, head = backing_off(tenant, "orders", {"id": 1, "customer": "a"})
    behind = tenant.post("orders", {"id": 2, "customer": "a"}).json()["id"]
    other, hurried = backing_off(tenant, "orders", {"id": 3, "customer": "b"})
    rows = listed(tenant)
    assert "503" in rows[0]["reason"] and rows[0]["due"] > rows[0]["accepted"]
    assert (rows[1]["state"], rows[1]["behind"], rows[1]["due"]) == ("blocked", head, None)
    assert head in rows[1]["reason"] and head in tenant.installation.refused("queue", "retry_now", behind)
    assert "no queued message" in tenant.installation.refused("queue", "cancel", head, "f" * 32)
    assert "is empty" in tenant.installation.refused("queue", "cancel", "--tenant", tenant.slug, "--flow", "")

    queue(tenant, "retry_now", hurried)
    assert tenant.ended(other)["outcome"] == "delivered"
    queue(tenant, "cancel", rows[0]["delivery"])
    eventually(lambda: not listed(tenant))
    assert [body["id"] for body in receiver.bodies()] == [1, 3, 3, 2]
    assert (tenant.outcome(first)["state"], tenant.outcome(first)["reason"]) == ("done", "cancelled by a person")
    assert f"cancelled: by {getpass.getuser()}" in tenant.installation.run("journal", "show", head).stdout


def test_the_duplicate_of_a_cancelled_message_repeats_no_write(tenant, receiver):
    find = subflow("find", call("look", method="GET"))
    checked = call("book", on_unknown={"check": "find", "after": "1h"})
    tenant.publish(
        flow("done", call("charge", into="c"), call("ship"), **QUEUE, **KEY),
        flow("doubt", checked, find, **QUEUE, **KEY),
    )
    receiver.answer(BUSY, 200, path="/ship")
    receiver.answer(RESET, path="/book")
    backing_off(tenant, "done", {"id": 1})
    backing_off(tenant, "doubt", {"id": 1})
    assert "on_unknown check will look up the write of `book`" in listed(tenant)[1]["reason"]
    assert queue(tenant, "cancel", "--tenant", tenant.slug).stdout == "Cancelled: 2\n"

    assert tenant.ended(tenant.post("done", {"id": 1}))["outcome"] == "delivered"
    tenant.post("doubt", {"id": 1})
    postponed = f"SELECT 1 FROM flows_message WHERE tenant = '{tenant.slug}' AND due > accepted + 600"
    eventually(lambda: tenant.installation.sql(postponed))
    assert Counter(request.path for request in receiver.seen()) == {"/charge": 1, "/ship": 2, "/book": 1}


def test_a_running_message_is_not_cancelled(tenant, receiver):
    tenant.publish(flow("orders", call("take"), **QUEUE))
    receiver.answer(Answer(hold=True))
    accepted = tenant.post("orders", {"id": 1})
    receiver.wait_for(1)
    assert "not cancelled: 1" in tenant.installation.refused("queue", "cancel", accepted.json()["id"])
    assert "is running" in Api.of(tenant).post(f"queue/{accepted.json()['id']}/cancel", status=409)["detail"]
    receiver.release()
    assert tenant.ended(accepted)["outcome"] == "delivered"


def test_cancelling_a_run_lets_its_schedule_go_on(tenant, receiver):
    receiver.answer(BUSY, 200)
    tenant.publish(flow("clock", call("tick"), schedule="every 1s", queue_backoff="1h"))
    [stuck] = eventually(lambda: listed(tenant, "--reason", "1 failed"))
    assert len(receiver.seen()) == 1
    queue(tenant, "cancel", stuck["id"])
    receiver.wait_for(2)


def test_each_message_is_either_cancelled_or_delivered_while_two_workers_drain(new_installation, receiver):
    site = new_installation()
    tenant = site.tenant(receiver)
    tenant.publish(flow("orders", call("take"), **QUEUE, **ORDER, **KEY))
    site.start(), site.start()
    queue(tenant, "pause", f"{tenant.slug}/orders")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: tenant.post("orders", {"id": n, "customer": n % 8}), range(300)))
    receiver.answer(*[Answer(delay=0.05)] * 250, Answer(hold=True))  # However slow we are, some will be left.
    api = Api.of(tenant)
    assert api.get("queue")["next"]
    site.run("queue", "resume", f"{tenant.slug}/orders")
    receiver.wait_for(8)
    cancelled = api.post("queue/cancel", {"all": True})["changed"]
    receiver.release()
    eventually(lambda: not listed(tenant))
    sent = [str(body["id"]) for body in receiver.bodies()]
    keys = site.sql("SELECT d.dedup_key FROM flows_decision c JOIN flows_delivery d ON d.id = c.message")
    assert len(keys) == cancelled > 0
    assert sorted([*sent, *(key for (key,) in keys)]) == sorted(map(str, range(300)))


@pytest.mark.parametrize("routed", [False, True], ids=["rests", "holds-each"])
def test_a_message_that_a_far_end_holds_is_really_tried(tenant, receiver, routed):
    """The probe never passes, so nothing else would go for half a minute."""
    take = call("take", idempotency="keyed") + "when: $.id >= 0\n" * routed
    tenant.publish(flow("orders", take, **QUEUE))
    receiver.answer(503)
    receiver.probe_answer = Answer(503)
    for number in range(3):
        backing_off(tenant, "orders", {"id": number})
    eventually(lambda: [row["state"] for row in far_ends(tenant)] == ["down"] and receiver.probes)
    ids = [tenant.post("orders", {"id": number}).json()["id"] for number in (3, 4, 5)]
    eventually(lambda: len(listed(tenant, "--reason", f"{receiver.url} is down")) == 6)
    assert {row["due"] for row in listed(tenant)} == {None}
    api = Api.of(tenant)
    [far_end] = api.all("far-ends")
    assert (far_end["name"], far_end["waiting"], far_end["error"]) == (receiver.url, 6, "the far end answered 503")

    queue(tenant, "retry_now", ids[1])
    assert receiver.wait_for(4)[3].json() == {"id": 4}
    eventually(lambda: len(listed(tenant, "--reason", "is down")) == 6)
    receiver.answer(200)
    if routed:
        api.post(f"far-ends/{far_end['id']}/try-now", status=204)
    else:
        tenant.installation.run("far_ends", "try_now", tenant.slug, receiver.url)
    eventually(lambda: not listed(tenant))
    assert sorted(body["id"] for body in receiver.bodies()[4:]) == list(range(6))


def test_hurrying_ends_the_pause_that_a_far_end_asked_for(tenant, receiver):
    tenant.publish(flow("orders", call("take"), **QUEUE))
    receiver.answer(Answer(429, headers={"Retry-After": "600"}), 200)
    backing_off(tenant, "orders", {"id": 1})
    eventually(lambda: listed(tenant, "--reason", "asked for a pause"))
    held = tenant.post("orders", {"id": 2})
    eventually(lambda: len(listed(tenant, "--reason", "asked for a pause")) == 2)
    api = Api.of(tenant)
    assert [row["id"] for row in api.all("queue?limit=1")] == [row["id"] for row in listed(tenant)]
    api.post(f"queue/{held.json()['id']}/retry-now", status=204)
    assert tenant.ended(held)["outcome"] == "delivered"


@pytest.fixture
def parked(tenant, receiver):
    """Two messages with one write in doubt, and a third with two."""
    each = step("each", "foreach over: $.lines\ndo: one\nconcurrency: 2")
    tenant.publish(flow("lines", each, subflow("one", call("send")), call("last"), **QUEUE, **KEY, mask=["iban"]))
    receiver.answer(Answer(hold=True, reset=True), path="/send")
    lines = {"=1+1": [{"n": 1, "iban": "DE89370400440532013000"}], "b;@x": [{"n": 2}], "c": [{"n": 3}, {"n": 4}]}
    for key, items in lines.items():
        tenant.post("lines", {"id": key, "lines": items})
    receiver.wait_for(4)
    receiver.release()
    eventually(lambda: len(tenant.dead_letters()) == 3)
    receiver.forget()
    return ("--tenant", tenant.slug, "--state", "parked")


def test_parked_messages_are_exported_masked_and_resolved_together(tenant, receiver, parked):
    site = tenant.installation
    text = site.run("dead_letters", "export", *parked).stdout
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert [row["dedup_key"] for row in rows] == ["'=1+1", "b;'@x", "c", "c"]
    assert sorted(row["step"] for row in rows[2:]) == ["each[0]/send", "each[1]/send"]
    assert {(row["far_end"], row["url"]) for row in rows} == {(receiver.url, f"{receiver.url}/send")}
    assert '"n":1' in rows[0]["body"] and "DE8937" not in text
    exported = Api.of(tenant, "read").ask("GET", "dead-letters/export", headers={"Accept": "text/csv"})
    assert exported.content.decode().splitlines() == text.splitlines()

    assert "2 writes of 2 messages as arrived" in site.refused("dead_letters", "resolve", *parked)
    assert site.run("dead_letters", "resolve", *parked, "--until", "1h", "--yes").stdout == "Resolved: 0\n"
    assert "Left parked: 1" in site.run("dead_letters", "resolve", *parked, "--yes").stderr
    receiver.wait_for(2, "/last")
    site.run("dead_letters", "resolve", *parked, "--step", "each[0]/send", "--yes")
    assert "sends 1 write of 1 message again" in site.refused("dead_letters", "retry", *parked)
    site.run("dead_letters", "retry", *parked, "--yes")
    receiver.wait_for(3, "/last")
    assert receiver.bodies("/send") == [{"n": 4}]


def test_the_api_decides_a_group_only_when_its_size_is_confirmed(tenant, receiver, parked):
    api, group = Api.of(tenant), {"flow": "lines", "state": "parked"}
    assert api.post("dead-letters/retry", {"all": True}) == {"changed": 0, "left": 3}
    assert api.post("dead-letters/retry", group | {"confirm": 3}, 409)["count"] == 2
    assert api.post("dead-letters/retry", group | {"confirm": 2}) == {"changed": 2, "left": 1}
    api.post("dead-letters/discard", {"confirm": 1}, 400)
    assert api.post("dead-letters/discard", group | {"confirm": 1}) == {"changed": 1, "left": 0}
    receiver.wait_for(2, "/last")
    assert (sorted(body["n"] for body in receiver.bodies("/send")), tenant.dead_letters()) == ([1, 2], [])
