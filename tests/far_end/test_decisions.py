"""A person decides about each write by itself, and the journal says that it was a person."""

import getpass

import pytest

from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import Answer, Receiver
from tests.support import eventually

pytestmark = pytest.mark.database
KEY = {"dedup_key": "{{ $.id }}"}
QUEUE = {"mode": "queue", "queue_backoff": "10ms"}
RESET = Answer(reset=True)
SAGA = (call("charge", into="charge"), call("ship"))
KEYED = {"idempotency": "keyed"}
FLOWS = [
    flow("saga", *SAGA, fault(call("refund")), **KEY),
    flow("queued-saga", *SAGA, fault(call("refund")), **QUEUE),
    flow("keyed-saga", call("charge", into="c", **KEYED), call("ship"), fault(call("refund", **KEYED)), **KEY),
    flow("forked-saga", *SAGA, fault(step("later", "fork undo")), subflow("undo", call("refund")), **KEY),
    flow("lines", step("each", "foreach over: $\ndo: one\nconcurrency: 3"), subflow("one", call("send")), **QUEUE),
    flow("one", call("charge"), **QUEUE),
]


@pytest.fixture
def order(request):
    return {"id": request.node.name}


def paths(far_end):
    return " ".join(request.path[1:] for request in far_end.seen())


def decide(shop, *arguments, **options):
    return shop.installation.run("dead_letters", *arguments, **options).stdout


def parked_resend(shop, far_end, name, order):
    """Gives the id of the delivery that parked it."""
    assert shop.post(name, order).status_code == 502
    far_end.wait_for(1, "/refund")
    answer = shop.post(name, order)
    assert (answer.status_code, answer.json()["kind"], paths(far_end)) == (409, "undone", "charge ship refund")
    assert "`charge`" in answer.json()["detail"] and "`fault/" in answer.json()["detail"]
    return answer.headers["Farend-Delivery-Id"]


@pytest.mark.parametrize("name", ["saga", "forked-saga"])
@pytest.mark.parametrize(("verdict", "then"), [("retry", "charge ship"), ("resolve", "ship")])
def test_a_resend_after_a_refund_waits_for_a_person(shop, far_end, order, name, verdict, then):
    far_end.answer(400, 200, path="/ship")
    decide(shop, verdict, parked_resend(shop, far_end, name, order))
    eventually(lambda: shop.post(name, order).status_code == 200)
    assert paths(far_end) == f"charge ship refund {then}"


def test_a_write_that_is_made_anew_has_a_new_key_and_can_be_undone_again(shop, far_end, order):
    far_end.answer(400, path="/ship")
    decide(shop, "retry", parked_resend(shop, far_end, "keyed-saga", order))
    far_end.wait_for(2, "/refund")
    assert paths(far_end) == "charge ship refund charge ship refund"
    assert len({request.header("Idempotency-Key") for request in far_end.seen() if request.path != "/ship"}) == 4
    eventually(lambda: shop.dead_letters("keyed-saga"))


@pytest.mark.parametrize(("verdict", "then", "keys"), [("retry", "charge ship", 2), ("resolve", "ship", 1)])
def test_a_keyed_write_that_was_in_doubt_at_the_refund_waits_too(shop, far_end, order, verdict, then, keys):
    far_end.answer(RESET, RESET, 200, path="/charge")
    *_, answer = (shop.post("keyed-saga", order) for _ in range(3))
    assert (answer.status_code, answer.json()["kind"], paths(far_end)) == (409, "undone", "charge refund charge charge")
    decide(shop, verdict, answer.headers["Farend-Delivery-Id"])
    eventually(lambda: shop.post("keyed-saga", order).status_code == 200)
    assert paths(far_end) == f"charge refund charge charge {then}"
    assert len({request.header("Idempotency-Key") for request in far_end.seen("/charge")}) == keys


def test_retrying_a_dead_letter_does_not_ship_what_was_refunded(shop, far_end, order):
    far_end.answer(400, 200, path="/ship")
    accepted = shop.post("queued-saga", order)
    assert shop.ended(accepted)["state"] == "dead"
    decide(shop, "retry", accepted.json()["id"])
    outcome = shop.ended(accepted)
    assert (outcome["state"], paths(far_end)) == ("parked", "charge ship refund")
    assert "`charge`" in outcome["reason"] and "`fault/refund`" in outcome["reason"]


def test_whoever_decides_about_a_charge_in_doubt_is_told_of_its_refund(shop, far_end, order):
    far_end.answer(RESET, path="/charge")
    outcome = shop.ended(shop.post("queued-saga", order))
    assert (outcome["state"], paths(far_end)) == ("parked", "charge refund")
    assert "then wrote to the same far end at `fault/refund`" in outcome["reason"]


def test_a_refund_that_was_refused_has_undone_nothing(shop, far_end, order):
    far_end.answer(400, 200, path="/ship")
    far_end.answer(400, path="/refund")
    assert [shop.post("saga", order).status_code for _ in range(2)] == [502, 200]
    assert paths(far_end) == "charge ship refund ship"


def test_a_fault_step_that_came_before_the_write_has_not_undone_it(shop, far_end, order):
    far_end.answer(400, 200, path="/charge")
    far_end.answer(400, 200, path="/ship")
    assert [shop.post("saga", order).status_code for _ in range(3)] == [502, 502, 200]
    assert paths(far_end) == "charge refund charge ship ship"


@pytest.mark.parametrize("forked", [False, True])
def test_an_alert_to_another_far_end_parks_nothing(tenant, receiver, forked):
    with Receiver() as chat:
        tenant.config("CHAT", chat.url)
        alert = call("alert", endpoint="{{ ctx.CHAT }}/alert")
        handler = (fault(step("later", "fork tell")), subflow("tell", alert)) if forked else (fault(alert),)
        tenant.publish(flow("saga", *SAGA, *handler, **KEY, config=["RECEIVER", "CHAT"]))
        receiver.answer(400, 200, path="/ship")
        assert [tenant.post("saga", {"id": 1}).status_code for _ in range(2)] == [502, 200]
        assert (paths(receiver), len(chat.wait_for(1))) == ("charge ship ship", 1)


@pytest.fixture
def three_in_doubt(shop, far_end):
    far_end.answer(*[Answer(hold=True, reset=True)] * 3, 200)
    accepted = shop.post("lines", [0, 1, 2])
    far_end.wait_for(3)
    far_end.release()
    assert "2 other writes" in shop.ended(accepted)["reason"]
    return accepted


def test_each_write_in_doubt_is_decided_by_itself(shop, far_end, three_in_doubt):
    site, message = shop.installation, three_in_doubt.json()["id"]
    for verdict in ("retry", "resolve"):
        assert "each[1]/send" in site.refused("dead_letters", verdict, message)
    assert "no write in doubt at `send`" in site.refused("dead_letters", "retry", message, "--step", "send")
    assert "Left parked: 1" in site.run("dead_letters", "retry", "--flow", "lines", "--outcome", "unknown").stderr
    assert "stays parked for" in decide(shop, "resolve", message, "--step", "each[0]/send")
    decide(shop, "resolve", message, "--step", "each[2]/send", "--reply", "-", stdin="{}")
    [letter] = shop.dead_letters("lines")
    assert (letter["writes"], len(far_end.seen())) == ([{"step": "each[1]/send", "kind": "unknown"}], 3)

    decide(shop, "retry", message)
    assert (shop.ended(three_in_doubt)["outcome"], far_end.bodies()[3:]) == ("delivered", [1])


def test_the_api_decides_each_write_too(shop, far_end, three_in_doubt):
    site = shop.installation
    key = site.run("key", "add", shop.slug, "--can", "operate").stdout.strip()
    site.settle()
    address = f"{site.url}/api/v1/tenants/{shop.slug}/dead-letters/{three_in_doubt.json()['id']}"
    requests = [("retry", {}), ("retry", {"step": "each[2]/send"}), ("resolve", {}), ("resolve", {"step": "*"})]
    answers = [
        site.client.post(f"{address}/{verb}", json=body, headers={"Authorization": f"Bearer {key}"})
        for verb, body in requests
    ]
    assert [answer.status_code for answer in answers] == [409, 204, 409, 204]
    assert (shop.ended(three_in_doubt)["outcome"], far_end.bodies()[3:]) == ("delivered", [2])


@pytest.mark.parametrize("reply", [(), ("--reply", "-", "--status", "201")])
def test_the_journal_does_not_pass_a_decision_off_as_the_far_ends_answer(shop, far_end, order, reply):
    far_end.answer(RESET)
    accepted = shop.post("one", order)
    decide(shop, "resolve", shop.ended(accepted)["id"], *reply, stdin='{"by": "hand"}')
    delivery = shop.ended(accepted)["delivery"]
    row, text = shop.show(delivery), shop.installation.run("journal", "show", delivery).stdout
    [sent], [decision] = row["calls"], row["decisions"]
    assert (sent["status"], sent["decided"]["by"]) == (201 if reply else None, getpass.getuser())
    assert decision == sent["decided"] | {"verdict": "resolved", "step": "charge"}
    assert f"said to have arrived: by {getpass.getuser()}" in text and "answered" not in text
    assert ("reply given by" in text) == bool(reply)


def test_the_journal_shows_a_discard(shop, far_end, order):
    far_end.answer(400)
    accepted = shop.post("one", order)
    delivery = shop.ended(accepted)["delivery"]
    decide(shop, "discard", delivery)
    assert f"discarded: by {getpass.getuser()}" in shop.installation.run("journal", "show", delivery).stdout
    assert shop.outcome(accepted)["reason"] == "discarded by a person"
