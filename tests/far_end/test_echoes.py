"""A successful result is never altered. One that repeats the connection's credential is withheld whole."""

import json

import pytest

from tests.far_end.accounts import Provider, add_connection
from tests.far_end.catalog import add_connector
from tests.far_end.databases import Database
from tests.far_end.flow_text import call, fault, flow, step
from tests.far_end.receiver import BUSY, Answer
from tests.far_end.test_python_bindings import installed
from tests.far_end.test_triggers import BINDING, MANIFEST, trigger_row
from tests.support import eventually

SITE, TOKEN = "Main warehouse, Leith", "tok-4be07a91c3d2"
ECHO = Answer(201, {"id": 7, "seen": f"Bearer {TOKEN}"})
DEDUP, QUEUE = {"dedup_key": "{{ $.id }}"}, {"mode": "queue", "queue_backoff": "20ms"}


@pytest.fixture
def connected(tenant, receiver):
    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets={"token": TOKEN})
    yield tenant
    rows = [tenant.show(row["id"]) for row in tenant.journal()]
    others = [request for request in receiver.seen() if request.header("authorization") is None]
    assert TOKEN not in str([rows, tenant.dead_letters(), others])


def test_a_row_that_holds_the_password_arrives_as_it_is(tenant, receiver):
    database = Database("postgresql")
    if reason := database.absence or (database.server.password and "this needs a server that takes any password"):
        pytest.skip(reason)
    query = step("ask", action="sql.query", **{"with": {"statement": f"SELECT '{SITE}' AS site"}})
    with database:
        add_connection(tenant, "sql", "main", *database.options(), secrets={"password": "warehouse"})
        tenant.publish(flow("sites", query, call("out", "compose $.rows[0]"), effects=["connector", "http_egress"]))
        assert tenant.post("sites", {}).status_code == 200
    assert receiver.only().json() == {"site": SITE}


@pytest.mark.parametrize("keys", [DEDUP, DEDUP | QUEUE], ids=["sync", "queued"])
def test_a_write_whose_reply_is_withheld_is_never_sent_again(connected, receiver, keys):
    def decided(*arguments, **options):
        [letter] = eventually(connected.dead_letters)
        connected.installation.run("dead_letters", *arguments, letter["id"], **options)
        return letter

    alert = fault(call("alert", "compose error"))
    connected.publish(flow("pay", call("charge", connection="main", retry=3), call("ship"), alert, **keys))
    receiver.answer(ECHO, path="/charge")
    first = connected.post("pay", {"id": 1})
    eventually(connected.dead_letters)
    resent = connected.post("pay", {"id": 1})
    assert (resent.status_code, TOKEN in first.text + resent.text) == (409, False)

    letter = decided("retry")
    assert "repeats a credential of the connection `main`" in letter["reason"]
    assert "has taken effect" in letter["reason"]
    # The alert went to the same far end, so it might have been a refund.
    eventually(lambda: any("may have undone it" in letter["reason"] for letter in connected.dead_letters()))
    decided("resolve", "--reply=-", stdin='{"id":7}')
    assert receiver.wait_for(1, "/ship")[0].json() == {"id": 7}
    assert receiver.only("/charge").json() == {"id": 1}
    assert receiver.only("/alert").json()["kind"] == "echo"


def test_a_retry_goes_on_after_the_write_if_the_flow_needs_no_reply(connected, receiver):
    connected.publish(flow("pay", call("charge", connection="main", into="paid"), call("ship"), **QUEUE))
    receiver.answer(ECHO, path="/charge")
    accepted = connected.post("pay", {"id": 1})
    assert connected.ended(accepted)["state"] == "parked"
    connected.installation.run("dead_letters", "retry", accepted.json()["id"])
    assert connected.ended(accepted)["outcome"] == "delivered"
    assert [(request.path, request.json()) for request in receiver.seen()] == [
        ("/charge", {"id": 1}),
        ("/ship", {"id": 1}),
    ]


def test_a_flow_that_swallows_the_error_meets_it_again_in_a_later_attempt(connected, receiver):
    charge = call("charge", connection="main", on_error="continue")
    connected.publish(flow("pay", charge, call("ship", "compose error.body"), **QUEUE))
    receiver.answer(ECHO, path="/charge")
    receiver.answer(BUSY, 200, path="/ship")
    assert connected.ended(connected.post("pay", {"id": 1}))["outcome"] == "delivered"
    assert receiver.bodies("/ship") == [{"id": 7, "seen": "***"}] * 2
    receiver.only("/charge")


def test_a_read_fails_wherever_its_reply_has_the_credential(connected, receiver):
    connected.publish(flow("look", call("ask", connection="main", method="GET", accept=[404]), call("out")))
    echoes = [
        Answer(404, {"url": f"/ask?key={TOKEN}"}),
        Answer(headers={"Link": f"</ask?key={TOKEN}>"}),
        Answer(body=f"<seen>{TOKEN}</seen>".encode("utf-16")),
        Answer(body={"filler": "x" * 300_000, "seen": TOKEN}),
    ]
    receiver.answer(*echoes, path="/ask")
    answers = [connected.post("look", {}) for _ in echoes]
    assert {(each.status_code, each.json()["kind"], TOKEN in each.text) for each in answers} == {(502, "echo", False)}
    assert receiver.seen("/out") == []


def test_a_renewed_token_is_a_credential_too(tenant, receiver):
    Provider(receiver)
    secrets, settings = {"client_id": "farend", "client_secret": TOKEN}, {"token_url": f"{receiver.url}/token"}
    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets=secrets, settings=settings)
    tenant.publish(flow("look", call("ask", connection="main")))
    receiver.answer(401, lambda _: Answer(body={"before": "access-token-1"}), path="/ask")
    answer = tenant.post("look", {})
    assert answer.json()["kind"] == "echo" and "access-token" not in answer.text + json.dumps(tenant.show(answer))


def test_an_accepted_status_and_a_handlers_success_keep_a_word_that_is_a_password(tenant, receiver):
    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets={"username": "ana", "password": "Leith"})
    ask = call("ask", connection="main", accept=[409])
    handler = fault(step("answer", "compose {site: $.site}", response_status=200))
    tenant.publish(flow("look", ask, step("stop", fail="closed"), handler))
    receiver.answer(Answer(409, {"site": SITE}))
    assert tenant.post("look", {}).json() == {"site": SITE}


def test_a_poll_takes_no_event_that_repeats_the_credential(tenant, receiver):
    add_connector(tenant, MANIFEST, BINDING)
    add_connection(tenant, "depot", "main", "--base-url", receiver.url, secrets={"token": TOKEN})
    receiver.answer(Answer(body={"data": [{"event": 1, "by": TOKEN}]}), path="/news")
    keys = {"trigger": "depot.news", "every": "1s", "with": {"site": "north"}}
    tenant.publish(flow("moves", call("out", method="PUT"), **keys))
    assert "an event repeats a credential of the connection `main`" in trigger_row(tenant, "failing")["error"]

    receiver.answer(Answer(body={"data": [{"event": 1}], "self": TOKEN}), Answer(204), path="/news")
    assert [request.json() for request in receiver.wait_for(1, "/out")] == [{"event": 1}]


PLUGIN = """
from connectors.bindings.base import Binding
from connectors.wire import NotAllowed


class Teller(Binding):
    async def perform(self, action, input, context):
        if action == "refuse":
            raise NotAllowed(f"{context.connection.secrets['token']} is no good")
        return {"token": context.connection.secrets["token"]}
"""
PLUGIN_MANIFEST = (
    "manifest: 1\nconnector: teller\nversion: 1.0.0\nauth: { type: bearer }\nactions: { tell: {}, refuse: {} }"
)


def test_a_plugin_gives_the_flow_no_credential(new_installation, receiver, tmp_path):
    installation = new_installation(**installed(tmp_path, PLUGIN, PLUGIN_MANIFEST, "teller=plugin:Teller"))
    tenant = installation.tenant(receiver)
    add_connection(tenant, "teller", "main", secrets={"token": TOKEN})
    rest, effects = (call("out"), fault(call("alert", "compose error"))), ["connector", "http_egress"]
    tenant.publish(
        *(flow(name, step("ask", action=f"teller.{name}"), *rest, effects=effects) for name in ("tell", "refuse"))
    )
    installation.start("run_web")
    answers = [tenant.post(name, {}) for name in ("tell", "refuse")]
    assert [(request.path, request.json()["kind"]) for request in receiver.seen()] == [
        ("/alert", "echo"),
        ("/alert", "fatal"),
    ]
    assert TOKEN not in str([receiver.seen(), *(answer.text for answer in answers)])
