"""A write in doubt is looked up at the far end, and a person is asked only if that cannot tell."""

import pytest

from tests.far_end.calls import in_background
from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually

pytestmark = pytest.mark.database
QUEUE = {"mode": "queue", "queue_backoff": "10ms"}
KEY = {"dedup_key": "{{ $.id }}"}
RESET = Answer(reset=True)
CHECK = {"on_unknown": {"check": "find", "after": "200ms"}}
CHARGE = call("charge", "compose {reference: uuid()}", into="charge", **CHECK)
SHIP = call("ship", "compose {receipt: assigns.charge.receipt}")
LOOK = {"method": "GET", "query": {"id": "{{ $.id }}", "reference": "{{ assigns.sent.reference }}"}, "accept": [404]}
TELL = step("tell", "compose response.status == 404 ? null : $")
FIND = subflow("find", call("look", **LOOK), TELL)
FOUND = Answer(body={"receipt": "found"})


def paths(receiver):
    return " ".join(request.path[1:] for request in receiver.seen())


@pytest.mark.parametrize(
    ("looks", "calls", "receipt"),
    [
        ([FOUND], "charge look ship", "found"),
        ([404], "charge look charge ship", "second"),
        ([BUSY, RESET, FOUND], "charge look look look ship", "found"),
    ],
)
def test_the_check_settles_the_doubt(tenant, receiver, looks, calls, receipt):
    assert (
        "unsafe to repeat" not in tenant.publish(flow("orders", CHARGE, call("x", method="GET"), FIND, **QUEUE)).stderr
    )
    tenant.publish(flow("orders", CHARGE, SHIP, FIND, fault(call("alert")), **QUEUE))
    receiver.answer(RESET, Answer(body={"receipt": "second"}), path="/charge")
    receiver.answer(*looks, path="/look")
    assert tenant.ended(tenant.post("orders", {"id": 7}))["outcome"] == "delivered"
    assert (paths(receiver), receiver.bodies("/ship")) == (calls, [{"receipt": receipt}])
    charge, look, *_ = receiver.seen()
    assert look.target == f"/look?id=7&reference={charge.json()['reference']}"
    assert look.time - charge.time >= 0.2


def test_each_doubt_is_looked_up_afresh(tenant, receiver):
    cached = {"method": "GET", "accept": [404], "cache": "run", "endpoint": "{{ ctx.RECEIVER }}/look"}
    before = call("before", **cached, into="before")
    tenant.publish(flow("orders", before, CHARGE, SHIP, subflow("find", call("look", **cached), TELL), **QUEUE))
    receiver.answer(RESET, path="/charge")
    receiver.answer(404, 404, FOUND, path="/look")
    assert tenant.ended(tenant.post("orders", {"id": 7}))["outcome"] == "delivered"
    assert paths(receiver) == "look charge look charge look ship"


@pytest.mark.parametrize(
    ("steps", "answer"),
    [
        ((call("look", **LOOK), TELL), 400),
        ((call("look", **LOOK), TELL), BUSY),
        ((call("look", **LOOK),), Answer(404, {"error": "no such order"})),
        ((call("look", **LOOK),), Answer(204)),
        ((call("look", **LOOK, into="found"),), FOUND),
        ((call("look", **LOOK), step("only", "condition response.status == 200")), 404),
        ((call("look", **LOOK, on_error="continue", into="found"), step("tell", "compose assigns.found")), 400),
    ],
)
def test_a_check_that_cannot_tell_parks_the_message(tenant, receiver, steps, answer):
    tenant.publish(flow("orders", CHARGE, subflow("find", *steps), **QUEUE, queue_max_attempts=3))
    receiver.answer(RESET, 200, path="/charge")
    receiver.answer(answer, path="/look")
    accepted = tenant.post("orders", {"id": 7})
    outcome = tenant.ended(accepted)
    assert (outcome["state"], "cannot tell" in outcome["reason"], len(receiver.seen("/charge"))) == ("parked", True, 1)
    tenant.installation.run("dead_letters", "retry", outcome["id"])
    assert (tenant.ended(accepted)["outcome"], len(receiver.seen("/charge"))) == ("delivered", 2)


def test_a_callers_message_is_checked_from_the_queue_and_its_resend_gets_the_answer(tenant, receiver):
    tenant.publish(flow("orders", CHARGE, SHIP, FIND, **KEY))
    receiver.answer(RESET, path="/charge")
    receiver.answer(FOUND, path="/look")
    assert tenant.post("orders", {"id": 7}).status_code == 504
    receiver.wait_for(1, "/ship")
    assert (tenant.post("orders", {"id": 7}).status_code, paths(receiver)) == (200, "charge look ship")


@pytest.mark.parametrize("mode", [QUEUE, KEY], ids=["queued", "sync"])
def test_a_write_that_a_crash_left_in_doubt_is_checked_too(new_installation, receiver, mode):
    site = new_installation(FAREND_LEASE=1)
    tenant = site.tenant(receiver)
    tenant.publish(flow("orders", CHARGE, SHIP, FIND, **mode))
    receiver.answer(Answer(hold=True), path="/charge")
    receiver.answer(FOUND, path="/look")
    node = site.start()
    in_background(tenant.post, "orders", {"id": 7})
    receiver.wait_for(1)
    node.kill()
    site.start()
    eventually(lambda: tenant.journal("--outcome", "delivered"))
    assert (paths(receiver), tenant.dead_letters()) == ("charge look ship", [])


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ((CHARGE, subflow("find", call("look"))), "may only read"),
        ((CHARGE, subflow("find", step("on", "fork more")), subflow("more", TELL)), "may only read"),
        ((call("store", method="PUT", **CHECK), FIND), "needs no `on_unknown`"),
        ((SHIP.replace("assigns.charge", "$"), fault(CHARGE), FIND), "cannot check a write"),
    ],
)
def test_publication_refuses_a_check_that_cannot_work(tenant, sections, problem):
    assert problem in tenant.publish(flow("orders", *sections, **QUEUE), check=False).stderr
