"""Sizes: the installation's ceiling, a flow's, a step's, and the memory of the process."""

import gzip

import pytest

from tests.far_end.callers import begin_post, status_on
from tests.far_end.flow_text import call, flow, step, subflow
from tests.far_end.receiver import Answer, Receiver
from tests.support import eventually

MIB = 2**20
BYTES = {"content_type": "application/octet-stream"}
GZIP = {"Content-Encoding": "gzip"}
FLOWS = [
    flow("default", call("default")),
    flow("small", call("small"), max_size="1KiB"),
    flow("large", call("large"), max_size="11MiB"),
    flow("tight-step", call("tight", max_size="100B")),
    flow("roomy-step", call("roomy", method="GET", max_size="4KiB"), max_size="1KiB"),
]
WAYS = {
    "announced": lambda body: {"body": body},
    "chunked": lambda body: {"body": iter([body[:500], body[500:]])},
    "gzip": lambda body: {"body": gzip.compress(body), "headers": GZIP},
}


def ask_to_send(tenant, name, size):
    with begin_post(tenant, name, f"Content-Length: {size}", "Expect: 100-continue") as connection:
        return int(connection.recv(12).split()[1])


@pytest.mark.parametrize("way", WAYS)
def test_a_body_may_reach_the_ceiling_but_not_pass_it(shop, far_end, way):
    refused = shop.post("small", **WAYS[way](b"x" * 1025), **BYTES)
    assert refused.status_code == 413 and "1024" in refused.json()["detail"]
    assert shop.post("small", **WAYS[way](b"x" * 1024), **BYTES).status_code == 200
    assert far_end.only().body == b"x" * 1024


def test_a_flow_may_raise_the_ceiling_and_the_journal_shows_such_a_body_cut(shop, far_end):
    body = b"x" * (10 * MIB + 1)
    assert shop.post("default", gzip.compress(body), headers=GZIP, **BYTES).status_code == 413
    received = shop.show(shop.post("large", body, **BYTES))["received"]
    assert far_end.only().body == body
    assert (received["size"], received["kept"], len(received["sha256"])) == (len(body), 65536, 64)


def test_a_body_that_announces_too_much_is_refused_before_it_is_sent(shop):
    assert [ask_to_send(shop, "default", size) for size in (10 * MIB, 10 * MIB + 1)] == [100, 413]


def test_a_chunked_body_is_refused_without_waiting_for_its_end(shop):
    with begin_post(shop, "small", "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"800\r\n" + bytes(2048) + b"\r\n")
        assert status_on(connection) == 413


def test_a_damaged_or_broken_off_body_goes_nowhere(shop, far_end):
    with begin_post(shop, "small", "Content-Length: 100") as connection:
        connection.sendall(b"half")
    assert shop.post("small", gzip.compress(b"{}")[:-4], headers=GZIP).status_code == 400
    assert shop.post("small", b"{}", headers={"Content-Encoding": "br"}).status_code == 415
    assert far_end.seen() == []


def test_a_step_has_a_ceiling_for_its_request(shop, far_end):
    answer = shop.post("tight-step", bytes(101), **BYTES)
    assert (answer.status_code, answer.json()["step"], far_end.seen()) == (502, "tight", [])
    assert "max_size" in answer.json()["detail"]


@pytest.mark.parametrize(
    "reply",
    [
        lambda body: Answer(body=body),
        lambda body: Answer(
            body=b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body), headers={"Transfer-Encoding": "chunked"}
        ),
        lambda body: Answer(body=gzip.compress(body), headers=GZIP),
    ],
    ids=WAYS,
)
def test_the_most_specific_ceiling_holds_for_a_reply(shop, far_end, reply):
    for name, ceiling in (("tight-step", 100), ("small", 1024), ("roomy-step", 4096)):
        far_end.answer(reply(bytes(ceiling)), reply(bytes(ceiling + 1)))
        assert shop.post(name, {}).content == bytes(ceiling)
        over = shop.post(name, {})
        assert over.status_code == 502 and f"ceiling of {ceiling} bytes" in over.json()["detail"]


def test_a_ceiling_above_the_hard_limit_is_not_published(shop):
    result = shop.publish(flow("huge", call("huge"), max_size="2GiB"), check=False)
    assert result.status == 1 and "max_size" in result.stdout + result.stderr


def test_the_memory_budget_turns_callers_away_and_no_backlog_can_take_all_of_it(new_installation, receiver):
    site = new_installation(FAREND_MEMORY_BUDGET="1MiB")
    site.start("run_all")
    tenant = site.tenant(receiver)
    tenant.publish(flow("now", call("now")), flow("later", call("later"), mode="queue"))
    body = bytes(400_000)

    with begin_post(tenant, "now", "Content-Length: 900000") as hoarder:
        hoarder.sendall(bytes(899_999))
        eventually(lambda: ask_to_send(tenant, "now", len(body)) == 503)
        refused = tenant.post("now", body, **BYTES)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert tenant.post("now", {}).status_code == 200
    # Alone, a body may be larger than the budget. So this passes only once every share has been given back.
    eventually(lambda: tenant.post("now", bytes(2 * MIB), **BYTES).status_code == 200)

    with Receiver() as slow:
        slow.answer(Answer(hold=True))
        neighbour = site.tenant(slow)
        neighbour.publish(flow("later", call("later"), mode="queue"))
        assert {neighbour.post("later", bytes(200_000), **BYTES).status_code for _ in range(8)} == {202}
        slow.wait_for(1)
        assert tenant.post("now", body, **BYTES).status_code == 200
        assert tenant.ended(tenant.post("later", body, **BYTES))["outcome"] == "delivered"
        slow.release()
        slow.wait_for(8)


def test_forks_in_a_loop_cannot_fill_the_memory_with_copies_of_an_assign(new_installation, receiver):
    def forking(name, **keys):
        loop = step("keep", "assign all = $"), step("each", "foreach over: $\ndo: one")
        fork = subflow("one", step("later", "fork send", **keys))
        return flow(name, *loop, fork, subflow("send", call(name)), max_size="100KiB")

    site = new_installation(FAREND_MEMORY_BUDGET="2MiB")
    site.start("run_all")
    tenant, items = site.tenant(receiver), [{"id": number, "note": "x" * 1000} for number in range(60)]
    tenant.publish(forking("laden"), forking("light", **{"with": {"all": None}}))
    refused = tenant.post("laden", items)
    assert refused.status_code == 500 and "with: {NAME: null}" in refused.json()["detail"]
    assert tenant.post("light", items).status_code == 200
    assert sorted(request.json()["id"] for request in receiver.wait_for(60, "/light")) == list(range(60))
    assert receiver.seen("/laden") == []
