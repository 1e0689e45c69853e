"""A write that a person says has arrived has no reply until they give it, and none is made up."""

import pytest

from tests.far_end.api.client import Api
from tests.far_end.catalog import add_connector
from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

QUEUE = {"mode": "queue", "queue_backoff": "10ms"}
RESET = Answer(reset=True)
CHARGE, KEPT_ASIDE = call("charge"), call("charge", into="charge")
SHIP = call("ship", "compose {receipt: $.receipt}")
CONSTANT = call("ship", "compose {to: 'Leith'}")
RECEIPT = {"receipt": "r1"}


def in_loop(name, last, concurrency=1, **keys):
    loop = step("each", f"foreach over: $.items\ndo: one\nconcurrency: {concurrency}", **keys)
    return flow(name, loop, last, subflow("one", CHARGE if keys else KEPT_ASIDE), **QUEUE)


# Each flow, with what its far end must get once the reply is given.
READING = {
    "forwards": ([CHARGE, call("ship")], RECEIPT),
    "composes": ([CHARGE, SHIP], RECEIPT),
    "assigned": ([KEPT_ASIDE, call("ship", "compose assigns.charge.receipt ?? 'none'")], "r1"),
    "all-assigns": ([KEPT_ASIDE, call("ship", "compose assigns")], {"charge": RECEIPT}),
    "status": ([KEPT_ASIDE, call("ship", "compose response.status")], 200),
    "guarded": ([CHARGE, call("ship", on_error="continue") + "when: $.receipt != null\n"], RECEIPT),
    "forks": ([CHARGE, step("later", "fork go"), subflow("go", call("ship"))], RECEIPT),
    "forks-assigns": (
        [KEPT_ASIDE, step("later", "fork go"), subflow("go", call("ship", "compose assigns.charge"))],
        RECEIPT,
    ),
    "paged": (
        [call("charge", pages={"by": "link", "items": "ITEMS"}).replace('"ITEMS"', "values($)"), call("ship")],
        ["r1"],
    ),
    "called": ([step("pay", "call_flow inner"), SHIP, subflow("inner", CHARGE)], RECEIPT),
}
FLOWS = [
    *(flow(name, *sections, **QUEUE) for name, (sections, _) in READING.items()),
    in_loop("gathers", call("ship", "compose assigns.all"), concurrency=2, into="all"),
    in_loop("shares", call("ship", "compose assigns.charge")),
    in_loop("gathers-unread", CONSTANT, into="all"),
    flow("unread", CHARGE, CONSTANT, log_level="debug", **QUEUE),
    flow("aside", KEPT_ASIDE, call("ship", "compose {to: $.to}"), log_level="debug", persist=["charge"], **QUEUE),
    flow(
        "replaced",
        KEPT_ASIDE,
        step("set", "assign charge = $.to"),
        call("ship", "compose {to: assigns.charge}"),
        **QUEUE,
    ),
    flow("handled", CHARGE, CONSTANT, fault(call("refund")), fault(step("settle", ack=True)), **QUEUE),
    flow("last", CHARGE, dedup_key="{{ $.to }}"),
    flow("headers", KEPT_ASIDE, call("ship", "compose [response.status, response.headers.location]"), **QUEUE),
]


def lose_the_reply(shop, far_end, name, items=1):
    far_end.answer(RESET, path="/charge")
    accepted = shop.post(name, {"to": "Leith", "items": list(range(items))})
    assert shop.ended(accepted)["state"] == "parked"
    return accepted, accepted.json()["id"]


def resolve(shop, message, *options, reply=None):
    given = ("--reply", "-") if reply is not None else ()
    shop.installation.run("dead_letters", "resolve", message, *given, *options, stdin=reply or "")


def reason_of(shop, message):
    return next(letter["reason"] for letter in shop.dead_letters() if letter["id"] == message)


@pytest.mark.parametrize("name", [*READING, "shares"])
def test_a_step_that_reads_the_reply_waits_until_a_person_gives_it(shop, far_end, name):
    accepted, message = lose_the_reply(shop, far_end, name)
    resolve(shop, message)
    state = shop.ended(accepted).get("state")
    assert (far_end.seen("/ship"), state) == ([], "parked")
    assert "charge`" in reason_of(shop, message) and "resolve ID --reply FILE" in reason_of(shop, message)

    resolve(shop, message, reply='{"receipt": "r1"}')
    assert shop.ended(accepted)["outcome"] == "delivered"
    far_end.wait_for(1, "/ship")
    assert far_end.bodies("/ship") == [READING[name][1] if name in READING else RECEIPT]
    far_end.only("/charge")


@pytest.mark.parametrize("name", ["unread", "aside", "replaced", "gathers-unread"])
def test_a_flow_that_does_not_read_the_reply_goes_on(shop, far_end, name):
    accepted, message = lose_the_reply(shop, far_end, name)
    resolve(shop, message)
    assert shop.ended(accepted)["outcome"] == "delivered"
    assert (len(far_end.seen("/charge")), far_end.bodies("/ship")) == (1, [{"to": "Leith"}])


@pytest.mark.parametrize("reply", [None, '{"receipt":"r1"}'])
def test_a_caller_gets_the_reply_that_was_given_or_no_body(shop, far_end, reply):
    far_end.answer(RESET)
    order = {"to": str(reply)}
    resolve(shop, shop.post("last", order).headers["Farend-Delivery-Id"], reply=reply)
    answer = eventually(lambda: (answer := shop.post("last", order)).status_code == 200 and answer)
    assert (answer.text, len(far_end.seen())) == (reply or "", 1)


def test_a_handler_does_not_send_an_invented_body_either(shop, far_end):
    far_end.answer(400, path="/ship")
    far_end.answer(400, 200, path="/refund")
    accepted, message = lose_the_reply(shop, far_end, "handled")
    resolve(shop, message)
    assert shop.ended(accepted)["state"] == "parked" and "--reply" in reason_of(shop, message)
    resolve(shop, message, reply='{"receipt": "r1"}')
    shop.ended(accepted)
    assert far_end.bodies("/refund")[1:] == [RECEIPT]


def test_a_retry_does_not_repeat_a_write_that_only_lacks_its_reply(shop, far_end):
    accepted, message = lose_the_reply(shop, far_end, "composes")
    resolve(shop, message)
    shop.ended(accepted)
    shop.installation.run("dead_letters", "retry", message)
    assert shop.ended(accepted)["state"] == "parked"
    far_end.only()


def test_a_wrong_reply_can_be_given_again(shop, far_end):
    accepted, message = lose_the_reply(shop, far_end, "composes")
    far_end.answer(400, 200, path="/ship")
    resolve(shop, message, reply='{"receipt": "typo"}')
    assert shop.ended(accepted)["state"] == "dead"
    resolve(shop, message, "--content-type", "text/xml", reply="<receipt>r1</receipt>")
    assert shop.ended(accepted)["outcome"] == "delivered"
    assert (len(far_end.seen("/charge")), far_end.bodies("/ship")) == (1, [{"receipt": "typo"}, RECEIPT])


def test_each_of_several_writes_gets_its_own_reply(shop, far_end):
    accepted, message = lose_the_reply(shop, far_end, "gathers", items=2)
    refusal = shop.installation.refused("dead_letters", "resolve", message, "--reply", "-", stdin="1")
    assert "each[0]/charge, each[1]/charge" in refusal
    resolve(shop, message, "--step", "each[1]/charge", reply='"second"')
    shop.ended(accepted)
    assert "`each[0]/charge`" in reason_of(shop, message)
    resolve(shop, message, reply='"first"')
    assert shop.ended(accepted)["outcome"] == "delivered"
    assert (len(far_end.seen("/charge")), far_end.bodies("/ship")) == (2, [["first", "second"]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--reply", "-"], "cannot be read as application/json"),
        (["--reply", "absent.json"], "absent.json"),
        (["--reply", "-", "--content-type", "text/plain", "--step", "ship"], "`ship`"),
        (["--reply", "-", "--content-type", "text/plain", "--status", "99"], "from 200 to 599"),
        (["--status", "201"], "--reply"),
    ],
)
def test_a_reply_that_cannot_be_used_changes_nothing(shop, far_end, options, cause):
    accepted, message = lose_the_reply(shop, far_end, "composes")
    assert cause in shop.installation.refused("dead_letters", "resolve", message, *options, stdin="{receipt")
    assert shop.outcome(accepted)["outcome"] == "unknown"


def test_the_api_takes_a_reply_with_its_status_and_headers(shop, far_end):
    api = Api.of(shop)
    accepted, message = lose_the_reply(shop, far_end, "headers")
    api.post(f"dead-letters/{message}/resolve", {"reply": {"text": "{"}}, status=409)
    reply = {"text": '{"secret": "of-the-reply"}', "status": 201, "headers": {"Location": "/charges/7"}}
    api.post(f"dead-letters/{message}/resolve", {"reply": reply}, status=204)
    delivered = shop.ended(accepted)
    assert far_end.bodies("/ship") == [[201, "/charges/7"]]
    trail = api.all("audit?action=dead_letter&flow=headers")
    assert [each["detail"] for each in trail] == [f"{message} with a reply for charge"]
    assert "of-the-reply" not in str([shop.show(row["id"]) for row in shop.journal("--key", delivered["id"])])


def test_an_actions_result_is_made_from_the_given_reply(tenant, receiver):
    manifest = "manifest: 1\nconnector: till\nversion: 1.0.0\nactions:\n  pay: {output: {receipt: {type: string}}}\n"
    pay = "{method: POST, path: /charge, result: '{receipt: $.r}'}"
    binding = f"binding: 1\nconnector: till\nkind: http\nbase_url: {receiver.url}\nactions:\n  pay: {pay}\n"
    add_connector(tenant, manifest, binding)
    tenant.publish(
        flow("pay", step("charge", action="till.pay"), call("ship"), effects=["http_egress", "connector"], **QUEUE)
    )
    accepted, message = lose_the_reply(tenant, receiver, "pay")
    resolve(tenant, message)
    state = tenant.ended(accepted).get("state")
    assert (receiver.seen("/ship"), state) == ([], "parked")
    resolve(tenant, message, reply='{"r": "r1"}')
    tenant.ended(accepted)
    assert (len(receiver.seen("/charge")), receiver.bodies("/ship")) == (1, [RECEIPT])
