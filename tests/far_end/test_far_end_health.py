"""An outage needs nobody: queued messages wait for their far end, and go on when it is back."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.far_end.flow_text import call, flow, step, subflow
from tests.far_end.nginx import Nginx, needs_nginx
from tests.far_end.receiver import BUSY, Answer, Receiver
from tests.support import eventually, free_port

pytestmark = pytest.mark.database
QUEUE = {"mode": "queue", "queue_backoff": "1h"}
KEYED = {"idempotency": "keyed"}
TWO = {"config": ["RECEIVER", "OTHER"]}
FIND = subflow(
    "find",
    call("look", method="GET", endpoint="{{ ctx.RECEIVER }}/look/{{ $.id }}", accept=[404]),
    step("tell", "compose response.status == 404 ? null : $"),
)


def send(tenant, name, ids, servers=(None,)):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: tenant.post(name, {"id": n}, server=servers[n % len(servers)]), ids))
    assert {answer.status_code for answer in answers} == {202}
    return answers


def state(tenant):
    rows = tenant.installation.sql(f"SELECT state FROM flows_farend WHERE tenant = '{tenant.slug}' ORDER BY name")
    return " ".join(sorted(each for (each,) in rows if each != "up")) or "up"


def left(tenant, where="due IS NOT NULL"):
    [(count,)] = tenant.installation.sql(
        f"SELECT count(*) FROM flows_message WHERE tenant = '{tenant.slug}' AND {where}"
    )
    return count


def ids_at(receiver, path=None):
    return sorted(body["id"] for body in receiver.bodies(path))


def attempts(tenant):
    return [row for row in tenant.journal("--limit", "10000") if row["outcome"] != "queued"]


@needs_nginx
@pytest.mark.parametrize(
    "promise", [{}, KEYED, {"on_unknown": {"check": "find", "after": "100ms"}}], ids=["none", "keyed", "check"]
)
def test_a_backlog_behind_nginx_arrives_once_with_nobody_acting(new_installation, promise):
    site = new_installation()
    tenant, nginx = site.tenant(), Nginx(site)
    tenant.config("RECEIVER", nginx.url)
    tenant.publish(flow("orders", call("take", **promise), *[FIND] * ("on_unknown" in promise), **QUEUE))
    servers = [site.start(), site.start()]
    send(tenant, "orders", range(200), servers)
    eventually(lambda: state(tenant) == "down" and "HEAD 502" in nginx.calls())
    tried = Counter(nginx.calls())["POST 502"]
    assert len(attempts(tenant)) <= tried <= (40 if promise == KEYED else 12)

    with Receiver(nginx.backend) as receiver:
        receiver.answer(lambda request: 404 if request.method == "GET" else 200)
        eventually(lambda: not left(tenant), 25, "the queue to drain")
    parked = [tenant.show(letter["delivery"])["received"]["body"] for letter in tenant.dead_letters()]
    assert len(parked) == (0 if promise else tried)
    assert sorted([*(request.body.decode() for request in receiver.seen("/take")), *parked]) == sorted(
        f'{{"id":{number}}}' for number in range(200)
    )
    assert state(tenant) == "up"


def test_the_backlog_wakes_in_its_order_and_has_used_no_attempt(tenant):
    port = free_port()
    tenant.config("RECEIVER", f"http://127.0.0.1:{port}")
    tenant.publish(flow("orders", call("take"), **QUEUE, queue_concurrency=1, queue_max_attempts=2))
    for number in range(20):
        tenant.post("orders", {"id": number})
    eventually(lambda: state(tenant) == "down" and len(attempts(tenant)) == 3)
    with Receiver(port) as receiver:
        assert [request.json()["id"] for request in receiver.wait_for(20)] == list(range(20))
        eventually(lambda: not left(tenant))
    assert Counter(row["outcome"] for row in attempts(tenant)) == {"failed": 3, "delivered": 20}
    assert {(probe.method, probe.target, probe.body) for probe in receiver.probes} == {("HEAD", "/take", b"")}


def test_only_the_messages_that_need_the_far_end_wait(tenant, receiver):
    port = free_port()
    tenant.config("OTHER", f"http://127.0.0.1:{port}")
    away = call("away", endpoint="{{ ctx.OTHER }}/away").replace("\n", "\nwhen: $.id < 20\n", 1)
    optional = call("extra", endpoint="{{ ctx.OTHER }}/extra", method="GET", on_error="continue", into="extra")
    tenant.publish(
        flow("routed", call("first", into="first"), away, **QUEUE, **TWO),
        flow("enriched", optional, call("enriched"), **QUEUE, **TWO),
        flow("sync", call("away", endpoint="{{ ctx.OTHER }}/away"), **TWO),
    )
    send(tenant, "routed", range(20))
    eventually(lambda: left(tenant, "awaits IS NOT NULL AND state = 'waiting'") == 20)
    others = [*send(tenant, "routed", [20]), *send(tenant, "enriched", [21])]
    assert [tenant.ended(each)["outcome"] for each in others] == ["delivered"] * 2
    assert "refused" in tenant.post("sync", {"id": 0}).json()["detail"]

    with Receiver(port) as other:
        eventually(lambda: not left(tenant))
    assert (ids_at(other), ids_at(receiver, "/first")) == (list(range(20)), list(range(21)))
    shown = (
        call for row in tenant.journal("--flow", "routed", "--limit", "200") for call in tenant.show(row["id"])["calls"]
    )
    assert sum(call["place"] == "first" and not call["recalled"] for call in shown) == 21


def test_sync_calls_are_evidence_and_still_go_out(tenant, receiver):
    tenant.publish(flow("sync", call("take")), flow("queued", call("take"), **QUEUE))
    receiver.answer(502)
    receiver.probe_answer = Answer(502)
    assert [tenant.post("sync", {"id": number}).status_code for number in range(5)] == [504] * 5
    eventually(lambda: state(tenant) == "down")
    [accepted] = send(tenant, "queued", [5])
    eventually(lambda: left(tenant, "awaits IS NOT NULL"))
    receiver.answer(200)
    receiver.probe_answer = Answer(405)
    assert (tenant.ended(accepted)["outcome"], ids_at(receiver)) == ("delivered", list(range(6)))


@pytest.mark.parametrize("bad", [1, 4])
def test_bad_messages_do_not_stop_the_others(tenant, receiver, bad):
    tenant.publish(flow("orders", call("take", **KEYED), mode="queue", queue_backoff="20ms"))
    receiver.answer(lambda request: 500 if request.json()["id"] < bad else 200)
    send(tenant, "orders", range(bad))
    receiver.wait_for(5)
    assert (state(tenant) == "up") == (bad == 1)
    assert {tenant.ended(each)["outcome"] for each in send(tenant, "orders", range(10, 30))} == {"delivered"}


def test_after_a_bad_deploy_real_messages_are_tried_ever_more_rarely(tenant, receiver):
    steps = call("quote", method="GET", into="quote"), call("charge", into="charge"), call("ship")
    tenant.publish(flow("orders", *steps, **QUEUE), flow("healthy", call("other"), **QUEUE))
    receiver.answer(500, path="/ship")
    send(tenant, "orders", range(50))
    eventually(lambda: state(tenant) == "failing")
    assert {tenant.ended(each)["outcome"] for each in send(tenant, "healthy", range(5))} == {"delivered"}
    at_once = len(receiver.seen("/ship"))
    *_, first, second = (request.time for request in receiver.wait_for(at_once + 2, "/ship"))
    assert second - first >= 2 and at_once < 25

    receiver.answer(200, path="/ship")
    tenant.publish(flow("orders", *steps, **QUEUE, description="mended"))
    eventually(lambda: not left(tenant))
    assert ids_at(receiver, "/ship") == ids_at(receiver, "/charge") == list(range(50))


def test_a_probe_that_never_passes_does_not_keep_a_working_far_end_shut(new_installation, receiver):
    site = new_installation()
    tenant = site.tenant(receiver)
    tenant.publish(flow("orders", call("take", **KEYED), **QUEUE))
    receiver.answer(503)
    receiver.probe_answer = Answer(503)
    site.start()
    send(tenant, "orders", range(30))
    eventually(lambda: state(tenant) == "down" and len(receiver.probes) > 1)
    receiver.answer(200)
    site.run("shell", "--no-imports", "--command", _HALF_A_MINUTE_LATER)
    eventually(lambda: not left(tenant))
    assert (set(ids_at(receiver)), tenant.dead_letters()) == (set(range(30)), [])


_HALF_A_MINUTE_LATER = """
from flows.delivery.health import table
from flows.delivery.store.session import writing
from flows.models import FarEnd
with writing() as session, table.changing(session, FarEnd.objects.values_list("tenant", "name").get()) as (_, outage):
    outage.next_blind_trial -= 30
"""


def test_429_with_retry_after_pauses_the_far_end_for_every_flow(tenant, receiver):
    tenant.publish(*(flow(name, call("take"), mode="queue", queue_backoff="10ms") for name in ("one", "other")))
    receiver.answer(Answer(429, headers={"Retry-After": "2"}), 200)
    send(tenant, "one", [0])
    eventually(lambda: state(tenant) == "paused")
    send(tenant, "one", range(1, 10))
    send(tenant, "other", range(10, 20))
    refused, *rest = receiver.wait_for(21)
    assert min(request.time for request in rest) >= refused.time + 1.9
    eventually(lambda: not left(tenant) and state(tenant) == "up")
    assert len(attempts(tenant)) == 21


def test_messages_follow_a_far_end_that_has_moved(tenant, receiver):
    tenant.config("RECEIVER", f"http://127.0.0.1:{free_port()}")
    tenant.publish(flow("orders", call("take"), **QUEUE))
    send(tenant, "orders", range(20))
    eventually(lambda: state(tenant) == "down")
    tenant.config("RECEIVER", receiver.url)
    eventually(lambda: not left(tenant))
    assert ids_at(receiver) == list(range(20))


def test_unsafe_writes_start_narrow_and_widen(tenant, receiver):
    tenant.publish(flow("orders", call("take"), **QUEUE))
    receiver.answer(Answer(hold=True))
    send(tenant, "orders", range(60))
    eventually(lambda: left(tenant, "state = 'running'") == 60)
    time.sleep(0.3)
    assert len(receiver.seen()) == 4
    receiver.answer(Answer(delay=0.3))
    receiver.release()
    times = [request.time for request in receiver.wait_for(60)]
    assert max(sum(begun <= other < begun + 0.3 for other in times) for begun in times) > 12


def test_a_message_with_no_write_behind_it_takes_the_fix_and_one_with_a_write_does_not(tenant, receiver):
    def version(path):
        first = call("first", into="first").replace("\n", "\nwhen: $.id == 1\n", 1)
        return flow(
            "orders", first, call("take", endpoint="{{ ctx.RECEIVER }}" + path), mode="queue", queue_backoff="50ms"
        )

    tenant.publish(version("/wrong"))
    receiver.answer(BUSY, path="/wrong")
    fresh, begun = send(tenant, "orders", [0, 1])
    eventually(lambda: set(ids_at(receiver, "/wrong")) == {0, 1})
    tenant.publish(version("/right"))
    assert tenant.ended(fresh)["outcome"] == "delivered"
    receiver.answer(200, path="/wrong")
    assert (tenant.ended(begun)["outcome"], ids_at(receiver, "/right")) == ("delivered", [0])


def test_unpublishing_stops_a_flows_calls_and_keeps_its_messages(tenant, receiver):
    text = flow(
        "lines", step("each", "foreach over: $\ndo: one"), subflow("one", call("send")), **QUEUE, queue_concurrency=1
    )
    tenant.publish(text)
    receiver.answer(Answer(hold=True))
    accepted = [tenant.post("lines", [number, number + 1]) for number in (0, 2)]
    receiver.wait_for(1)
    tenant.installation.run("unpublish", f"{tenant.slug}/lines")
    tenant.installation.settle()
    receiver.release()
    eventually(lambda: left(tenant, "state = 'waiting'") == 2)
    time.sleep(0.3)
    assert (receiver.bodies(), tenant.dead_letters()) == ([0], [])
    tenant.publish(text)
    assert [tenant.ended(each)["outcome"] for each in accepted] == ["delivered"] * 2
    assert sorted(receiver.bodies()) == [0, 1, 2, 3]


def test_a_restart_during_long_loops_is_quick_and_parks_and_repeats_nothing(new_installation, receiver):
    site = new_installation()
    tenant = site.tenant(receiver)
    each = step("each", "foreach over: $\ndo: one\nconcurrency: 2")
    patient = call("send", retry={"attempts": 3, "initial": "20s"}, endpoint="{{ ctx.RECEIVER }}/patient")
    tenant.publish(
        flow("lines", each, subflow("one", call("send")), **QUEUE, queue_max_attempts=1),
        flow("patient", patient, **QUEUE),
    )
    receiver.answer(Answer(delay=0.1))
    receiver.answer(BUSY, 200, path="/patient")
    node = site.start()
    accepted = [tenant.post("lines", list(range(first, first + 200))) for first in range(0, 2000, 200)]
    accepted.append(tenant.post("patient", {}))
    receiver.wait_for(60)
    assert node.stop(timeout=5) == 0
    assert len(receiver.seen("/send")) < 1000 and left(tenant, "state = 'waiting'") == 11

    receiver.answer(200)
    site.start()
    assert {tenant.ended(each)["outcome"] for each in accepted} == {"delivered"}
    assert sorted(receiver.bodies("/send")) == list(range(2000))
