"""A new version that no longer has the step of an earlier write does not send that write under another name."""

import pytest

from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import Answer
from tests.support import eventually

ORDER = {"id": 1, "items": [0, 1, 2]}
RESET = Answer(reset=True)


def charge(name, amount=5, **keys):
    return call(name, f"compose {{amount: {amount}}}", endpoint="{{ ctx.RECEIVER }}/charge", into="paid", **keys)


def plain(name):
    return call(name, "compose 1", into=name)


SHIP = call("ship", "compose assigns.paid.receipt")


def publish(tenant, *sections):
    tenant.publish(flow("orders", *sections, dedup_key="{{ $.id }}"))


def send(tenant):
    return tenant.post("orders", ORDER)


def decide(tenant, verdict, *options, **more):
    """Gives the answer to a duplicate, once the message has run again."""
    [letter] = tenant.dead_letters()
    tenant.installation.run("dead_letters", verdict, letter["id"], *options, **more)
    return send(tenant)


def paths(receiver):
    return " ".join(request.path[1:] for request in receiver.seen())


def forks_of(tenant):
    """How many there have been, once none is left to run."""
    waiting = f"SELECT 1 FROM flows_message WHERE tenant = '{tenant.slug}' AND due IS NOT NULL"
    eventually(lambda: not tenant.installation.sql(waiting))
    return sum(row["door"] == "fork" for row in tenant.journal())


@pytest.fixture(autouse=True)
def _ship_fails_once(receiver):
    receiver.answer(Answer(body={"receipt": "r1"}), Answer(body={"receipt": "r2"}), path="/charge")
    receiver.answer(400, 200, path="/ship")


@pytest.mark.parametrize(("verdict", "amounts", "receipt"), [("resolve", [5], "r1"), ("retry", [5, 6], "r2")])
def test_a_write_that_is_renamed_and_changed_waits_for_a_person(tenant, receiver, verdict, amounts, receipt):
    publish(tenant, charge("charge"), SHIP, plain("notify"))
    send(tenant)
    publish(tenant, charge("bill", 6), SHIP, plain("notify"))
    parked = send(tenant)
    assert (paths(receiver), parked.status_code) == ("charge ship", 409)
    assert "`charge`" in parked.json()["detail"] and "`bill`" in parked.json()["detail"]

    assert decide(tenant, verdict).status_code == 200
    assert [body["amount"] for body in receiver.bodies("/charge")] == amounts
    assert (receiver.bodies("/ship")[1:], len(receiver.seen("/notify"))) == ([receipt], 1)


def test_a_keyed_write_whose_answer_was_lost_is_not_sent_under_a_new_name_and_key(tenant, receiver):
    receiver.answer(RESET, 200, path="/charge")
    publish(tenant, charge("charge", idempotency="keyed"), plain("notify"))
    send(tenant)
    publish(tenant, charge("bill", idempotency="keyed"), plain("notify"))
    status = send(tenant).status_code
    assert (paths(receiver), status) == ("charge", 409)
    assert (decide(tenant, "resolve").status_code, paths(receiver)) == (200, "charge notify")


@pytest.mark.parametrize(("verdict", "sent"), [("resolve", "charge notify"), ("retry", "charge charge notify")])
def test_a_verdict_on_an_unknown_write_holds_under_its_new_name(tenant, receiver, verdict, sent):
    receiver.answer(RESET, 200, path="/charge")
    publish(tenant, charge("charge"), plain("notify"))
    send(tenant)
    publish(tenant, charge("bill"), plain("notify"))
    status = decide(tenant, verdict).status_code
    assert (paths(receiver), status) == (sent, 200)


def test_a_rename_in_a_called_flow_counts_too(tenant, receiver):
    tenant.publish(flow("pay", charge("charge"), SHIP))
    publish(tenant, step("pay", "call_flow pay"))
    send(tenant)
    tenant.publish(flow("pay", charge("bill", 6), SHIP))
    status = send(tenant).status_code
    assert (paths(receiver), status) == ("charge ship", 409)


def test_a_write_that_moves_out_of_a_step_that_stays_is_noticed(tenant, receiver):
    publish(tenant, charge("charge"), SHIP)
    send(tenant)
    publish(tenant, step("charge", "compose $"), charge("bill", 6), SHIP)
    status = send(tenant).status_code
    assert (paths(receiver), status) == ("charge ship", 409)


def test_a_renamed_write_of_a_handler_waits_too(tenant, receiver):
    receiver.answer(400, path="/ship")
    publish(tenant, plain("ship"), fault(charge("refund")))
    send(tenant)
    publish(tenant, plain("ship"), fault(charge("pay-back", 6)))
    send(tenant)
    assert (paths(receiver), [letter["state"] for letter in tenant.dead_letters()]) == ("ship charge ship", ["parked"])


@pytest.mark.database
@pytest.mark.parametrize("name", ["charge", "later"])
@pytest.mark.parametrize(("verdict", "charges"), [("resolve", 1), ("retry", 2)])
def test_a_write_that_moves_into_a_fork_waits_for_a_person(tenant, receiver, name, verdict, charges):
    publish(tenant, charge("charge"), plain("ship"))
    send(tenant)
    publish(tenant, step(name, "fork pay"), plain("ship"), subflow("pay", charge("bill")))
    assert [send(tenant).status_code, decide(tenant, verdict).status_code] == [409, 200]
    assert forks_of(tenant) == charges - 1
    assert len(receiver.wait_for(charges, "/charge")) == charges


@pytest.mark.database
def test_a_handlers_fork_goes_once_under_any_name(tenant, receiver):
    receiver.answer(400, path="/ship")
    for name in ("undo", "take-back", "take-back"):
        publish(tenant, plain("ship"), fault(step(name, "fork refund")), subflow("refund", charge("pay")))
        assert send(tenant).status_code == 502
    assert (forks_of(tenant), len(receiver.wait_for(1, "/charge")), tenant.dead_letters()) == (1, 1, [])


@pytest.mark.database
def test_where_it_is_unclear_which_write_was_renamed_no_reply_is_guessed(tenant, receiver):
    publish(tenant, plain("reserve"), charge("charge"), SHIP)
    send(tenant)
    publish(tenant, charge("bill", 6), SHIP)
    assert "`reserve`, `charge`" in send(tenant).json()["detail"]
    assert "--reply" in decide(tenant, "resolve").json()["detail"]
    assert decide(tenant, "resolve", "--reply", "-", stdin='{"receipt": "r1"}').status_code == 200
    assert (paths(receiver), receiver.bodies("/ship")) == ("reserve charge ship ship", ["r1", "r1"])


def test_a_new_write_that_a_person_lets_go_does_not_unlock_the_renamed_one(tenant, receiver):
    publish(tenant, charge("charge"), SHIP)
    send(tenant)
    publish(tenant, plain("check"), charge("bill"), SHIP)
    assert send(tenant).status_code == 409
    assert (decide(tenant, "retry").status_code, paths(receiver)) == (200, "charge ship check ship")


@pytest.mark.parametrize(
    ("sections", "sent"),
    [
        pytest.param([plain("ship"), plain("notify")], "ship notify", id="its step is removed"),
        pytest.param([charge("bill"), plain("check"), plain("post")], "check post", id="new steps follow a rename"),
        pytest.param([plain("check"), charge("charge"), plain("post")], "check post", id="other steps change"),
        pytest.param([plain("check"), charge("charge", when=False)], "check", id="its step is skipped"),
        pytest.param(
            [step("pay", "call_flow inner"), plain("ship"), subflow("inner", charge("charge"))],
            "ship",
            id="it moves into a subflow",
        ),
    ],
)
def test_a_version_that_accounts_for_the_write_goes_on(tenant, receiver, sections, sent):
    publish(tenant, charge("charge"), plain("ship"), plain("notify"))
    send(tenant)
    publish(tenant, *sections)
    assert (send(tenant).status_code, paths(receiver)) == (200, f"charge ship {sent}")


def test_writes_in_libraries_and_branches_are_found_where_they_were(tenant, receiver):
    tenant.publish(flow("paying", charge("charge"), library=True))
    before = step("pay", "include paying"), step("both", "split branches: [left, right]")
    branches = subflow("left", plain("one")), subflow("right", plain("two"))
    publish(tenant, *before, plain("ship"), *branches)
    send(tenant)
    receiver.forget()
    publish(tenant, plain("check"), *before, plain("post"), *branches)
    assert (send(tenant).status_code, paths(receiver)) == (200, "check post")


def test_a_write_that_is_safe_to_repeat_goes_again_under_its_new_name(tenant, receiver):
    receiver.answer(RESET, 200, path="/charge")
    publish(tenant, charge("charge", method="PUT"))
    send(tenant)
    publish(tenant, charge("bill", 6, method="PUT"))
    assert (send(tenant).status_code, paths(receiver)) == (200, "charge charge")


def looping(name, amount):
    return step("each", "foreach over: $.items\ndo: one"), subflow("one", charge(name, amount, on_error="continue"))


@pytest.mark.parametrize(("amount", "amounts"), [("$", [0, 1, 2, 0]), ("$ + 10", [0, 1, 2, 10, 11, 12])])
def test_each_element_of_a_loop_answers_only_for_its_own_write(tenant, receiver, amount, amounts):
    receiver.answer(400, 200, path="/charge")
    for name, sent in (("charge", "$"), ("bill", amount)):
        loop, body = looping(name, sent)
        publish(tenant, loop, plain("ship"), body)
        answer = send(tenant)
    if amount != "$":
        assert (answer.status_code, len(receiver.seen("/charge"))) == (409, 4)
        answer = decide(tenant, "retry")
    assert (answer.status_code, [body["amount"] for body in receiver.bodies("/charge")]) == (200, amounts)
