import json
import socket
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.far_end.accounts import add_connection
from tests.far_end.catalog import add_connector
from tests.far_end.receiver import Answer
from tests.support import eventually

MANIFEST = """
manifest: 1
connector: depot
version: 1.0.0
auth: { type: bearer }
schemas:
  move:
    type: object
    required: [event, id]
    additionalProperties: false
    properties: { event: { type: integer }, id: { type: string }, pin: { type: string, sensitive: true } }
triggers:
  moved: { kind: external, binds: move, output: { $ref: "#/schemas/move" }, delivery_id: event, correlate_on: [id] }
  listed: { kind: poll, binds: move, output: { $ref: "#/schemas/move" }, delivery_id: event }
  news: { kind: poll, binds: move, input: { site: { type: string, required: true } } }
"""
BINDING = """
binding: 1
connector: depot
kind: http
base_url: https://depot.example
triggers:
  listed: { path: /list }
  news:
    path: /news
    query: { after: "{{ watermark }}", site: "{{ input.site }}" }
    items: $.data
    watermark: last(items).event
    more: len(items) == 2
"""
TOKEN = "a-token-of-the-depot"


def flow(keys, path="/out"):
    return f"""flow: moves\neffects: [http_egress]\nconfig: [RECEIVER]\n{keys}
## Step: send
endpoint: "{{{{ ctx.RECEIVER }}}}{path}"
idempotency: inherent
```compose
assigns.move.event
```
"""


def set_up(tenant, receiver):
    add_connector(tenant, MANIFEST, BINDING)
    add_connection(tenant, "depot", "main", "--base-url", receiver.url, secrets={"token": TOKEN})


def events(receiver, count, path="/out"):
    return [request.json() for request in receiver.wait_for(count, path)]


def trigger_row(tenant, state):
    def look():
        [row] = tenant.installation.run("trigger", "list", tenant.slug, "--json").rows()
        return row if row["state"] == state else None

    return eventually(look, what=f"the trigger to be {state}")


def more_polls(receiver, path, count=2):
    receiver.wait_for(len(receiver.seen(path)) + count, path)


def test_an_external_event_is_checked_bound_and_deduplicated(tenant, receiver):
    set_up(tenant, receiver)
    tenant.publish(flow("trigger: depot.moved"))
    answers = [
        tenant.post("moves", body)
        for body in (
            {"event": 1, "id": 5},
            {"id": "P"},
            {"event": 1, "id": "P", "pin": "918273"},
            {"event": 1, "id": "P"},
        )
    ]
    assert [answer.status_code for answer in answers] == [400, 400, 200, 200]
    assert answers[3].headers["Idempotent-Replayed"] == "true"
    assert receiver.only().json() == 1
    assert "918273" not in json.dumps(tenant.show(answers[2]))


def test_an_external_event_closes_a_correlation_by_its_bound_name(tenant, receiver):
    set_up(tenant, receiver)
    opener = 'flow: open\n## Step: wait\ncorrelation_open: "parcel:{{ $.id }}"\ncorrelation_deadline: 1h'
    tenant.publish(opener, flow('trigger: depot.moved\ncorrelation_key: "parcel:{{ assigns.move.id }}"'))
    tenant.post("open", {"id": "P"})
    assert [tenant.post("moves", {"event": n, "id": id}).status_code for n, id in enumerate("QP")] == [404, 200]
    assert receiver.only().json() == 1


def test_what_does_not_fit_a_trigger_is_refused_at_publication(tenant, receiver):
    set_up(tenant, receiver)
    mistakes = {
        "trigger: depot.move": "did you mean `moved`",
        "trigger: depot.moved\nconnection: mian": "did you mean `main`",
        'trigger: depot.moved\ncorrelation_key: "{{ $.event }}"': "`correlate_on` lets `id` feed",
        'trigger: depot.moved\ndedup_key: "{{ assigns.move.evnt }}"': "did you mean `event`",
        'trigger: depot.moved\ndedup_key: "{{ $.idd }}"': "did you mean `id`",
        "trigger: depot.moved\nevery: 1s": "`every` is for a poll",
        "trigger: depot.news": "needs `site`",
        'trigger: depot.news\nwith: { site: "{{ $.site }}" }': "can read only `ctx`",
    }
    flows = [flow(keys).replace("moves", f"wrong-{number}") for number, keys in enumerate(mistakes)]
    lines = tenant.publish(*flows, check=False).stderr.splitlines()
    for number, words in enumerate(mistakes.values()):
        [line] = [line for line in lines if f"wrong-{number}." in line]
        assert words in line


def test_a_canary_gets_its_share_of_polled_events_and_holds_on_to_its_own_connection(tenant, receiver):
    set_up(tenant, receiver)
    add_connection(tenant, "http", "erp", "--base-url", receiver.url, secrets={"token": TOKEN})
    receiver.answer(Answer(body=[]), path="/list")
    keys = "trigger: depot.listed\nevery: 50ms"
    tenant.publish(flow(keys))
    receiver.wait_for(1, "/list")
    canary = flow(keys, "/new").replace("idempotency:", "connection: erp\nidempotency:")
    tenant.publish(canary, arguments=("--canary", "50"))

    receiver.answer(Answer(body=[{"event": number, "id": "P"} for number in range(40)]), path="/list")
    eventually(lambda: sorted(receiver.bodies("/out") + receiver.bodies("/new")) == list(range(40)))
    assert receiver.seen("/out") and receiver.seen("/new")
    assert "moves" in tenant.installation.run("connection", "remove", tenant.slug, "http", "erp", check=False).stderr


@pytest.mark.database
def test_what_a_source_lists_again_is_no_news_and_a_failing_poll_is_shown(tenant, receiver):
    set_up(tenant, receiver)
    listed = [{"event": 1, "id": "P"}, {"event": 2}, {"event": 3, "id": "Q"}]
    receiver.answer(Answer(500, TOKEN), path="/list")
    tenant.publish(flow("trigger: depot.listed\nevery: 50ms"))
    assert trigger_row(tenant, "failing")["error"] == "the far end answered 500"

    receiver.answer(Answer(body=listed), path="/list")
    assert sorted(events(receiver, 2)) == [1, 3]
    assert receiver.seen("/list")[0].header("authorization") == f"Bearer {TOKEN}"
    eventually(lambda: len(tenant.journal()) == 6)
    more_polls(receiver, "/list", 3)
    assert sorted(row["outcome"] for row in tenant.journal()) == ["delivered"] * 2 + ["queued"] * 3 + ["rejected"]
    assert trigger_row(tenant, "running")["error"] == "the far end answered 500"

    tenant.installation.run("unpublish", f"{tenant.slug}/moves")
    free = f"SELECT 1 FROM connectors_triggerstate WHERE tenant = '{tenant.slug}' AND holder = ''"
    eventually(lambda: tenant.installation.sql(free))
    polls = len(receiver.seen("/list"))
    time.sleep(0.2)
    assert len(receiver.seen("/list")) == polls


@pytest.mark.database
def test_one_node_polls_and_another_goes_on_from_its_watermark(new_installation, receiver):
    installation = new_installation(FAREND_LEASE=2)
    tenant, news = installation.tenant(receiver), [{"event": n} for n in range(1, 6)]

    def after(request):
        return int(dict(parse_qsl(urlsplit(request.target).query)).get("after", 0))

    set_up(tenant, receiver)
    receiver.answer(lambda request: Answer(body={"data": news[after(request) :][:2]}), path="/news")
    keys = "trigger: depot.news\nwith: { site: north }\nevery: 100ms\nqueue_order_key: all"
    tenant.publish(flow(keys))
    first = installation.start("run_triggers")
    eventually(lambda: any(after(request) == 5 for request in receiver.seen("/news")))
    installation.start("run_all")
    news += [{"event": 6}, {"event": 7}, {"event": 8}]
    assert events(receiver, 8) == list(range(1, 9))
    eventually(lambda: after(receiver.seen("/news")[-1]) == 8)
    assert receiver.seen("/news")[0].target == "/news?site=north"

    first.kill()
    news.append({"event": 9})
    assert events(receiver, 9) == list(range(1, 10))
    tenant.publish(flow(keys, "/new"))
    news.append({"event": 10})
    assert events(receiver, 1, "/new") == [10]
    assert "a watermark of its own" in tenant.publish(flow(keys.replace("north", "south"))).stderr


@pytest.mark.database
def test_the_watermark_waits_for_its_events(tenant, receiver):
    set_up(tenant, receiver)
    receiver.answer(Answer(body={"date": [{"event": 1}]}), Answer(body={"data": [{"event": 1}]}), 204, path="/news")
    tenant.publish(flow("trigger: depot.news\nwith: { site: north }\nevery: 50ms"))
    assert events(receiver, 1) == [1]
    targets = [request.target for request in receiver.wait_for(3, "/news")[:3]]
    assert targets == ["/news?site=north", "/news?site=north", "/news?after=1&site=north"]
    assert "found no list" in trigger_row(tenant, "running")["error"]


@pytest.mark.database
def test_events_without_an_id_are_stored_only_with_their_watermark(tenant, receiver):
    def news(request):
        if "after=" in request.target:
            return Answer(204)
        if len(receiver.seen("/news")) == 1:
            # As at a crash, this poll will never move the watermark.
            tenant.installation.sql(f"UPDATE connectors_triggerstate SET holder = '', held_until = 0 WHERE {ours}")
        return Answer(body={"data": [{"event": 1}]})

    ours = f"tenant = '{tenant.slug}'"
    set_up(tenant, receiver)
    receiver.answer(news, path="/news")
    tenant.publish(flow("trigger: depot.news\nwith: { site: north }\nevery: 50ms"))
    assert ["after=" in request.target for request in receiver.wait_for(3, "/news")[:3]] == [False, False, True]
    assert events(receiver, 1) == [1] and len(tenant.journal("--outcome", "queued")) == 1


@pytest.fixture
def broker():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        yield server


@pytest.mark.database
def test_a_subscription_acknowledges_what_is_on_disk_and_comes_back(new_installation, receiver, broker):
    installation = new_installation(FAREND_LEASE=2)
    installation.env["PYTHONPATH"] += f":{Path(__file__).parent / 'plugins'}"
    tenant = installation.tenant(receiver)
    address = {"host": "127.0.0.1", "port": broker.getsockname()[1]}
    add_connection(tenant, "lines", "main", settings=address, secrets={"token": TOKEN})
    keys = "trigger: lines.heard\nqueue_order_key: all\nmax_size: 100KiB"
    installation.run("publish", tenant.write(flow(keys)))

    def serve(messages, acknowledgements):
        connection, _ = broker.accept()
        stream = connection.makefile("rwb")
        connection.close()
        assert stream.readline() == f"{TOKEN}\n".encode()
        stream.write(b"".join(json.dumps(message).encode() + b"\n" for message in messages))
        stream.flush()
        return stream, [int(stream.readline()) for _ in range(acknowledgements)]

    process = installation.start("run_triggers")
    messages = [{"event": n, "padding": "x" * 70_000 * (n == 3)} for n in range(200)]
    stream, acknowledged = serve(messages, 150)
    process.kill()
    stream.close()
    [(stored,)] = installation.sql("SELECT count(*) FROM flows_message")
    assert acknowledged == list(range(150)) and stored >= 150

    process = installation.start("run_all")
    stream, _ = serve(messages[100:], 100)
    assert events(receiver, 200) == list(range(200))
    stream.write(f"no such account as {TOKEN}\n".encode())
    stream.close()
    stream, acknowledged = serve([{"event": 200, "padding": "x" * 200_000}], 1)
    with stream:
        [row] = installation.run("trigger", "list", "--json").rows()
        assert row["error"] == "the far end answered refused: no such account as ***"
        [dead] = eventually(lambda: installation.run("dead_letters", "list", "--json").rows())
        assert "max_size" in dead["reason"] and len(receiver.requests) == 200
        assert process.stop() == 0 and stream.read() == b""
    assert TOKEN not in process.log


@pytest.mark.database
def test_a_setting_that_does_not_change_the_question_keeps_the_watermark(tenant, receiver):
    site = "site: { type: string, required: true }"
    add_connector(tenant, MANIFEST.replace(site, f"{site}, limit: {{ type: integer }}"), BINDING)
    add_connection(tenant, "depot", "main", "--base-url", receiver.url, secrets={"token": TOKEN})
    news = [{"event": 1}]

    def page(request):
        return Answer(body={"data": news[int(dict(parse_qsl(urlsplit(request.target).query)).get("after", 0)) :]})

    def publish(more, path):
        said = tenant.publish(flow(f"trigger: depot.news\nwith: {{ site: north{more} }}\nevery: 50ms", path)).stderr
        assert "a watermark of its own" not in said

    receiver.answer(page, path="/news")
    publish(", limit: 5", "/0")
    assert events(receiver, 1, "/0") == [1]
    # So far the watermark is stored under all of `with`, as the first release did.
    marked = MANIFEST.replace(site, f"{site}, limit: {{ type: integer, keeps_watermark: true }}")
    add_connector(tenant, marked.replace("1.0.0", "1.1.0"), BINDING)
    for number, more in enumerate([", limit: 9", ""], 1):
        publish(more, f"/{number}")
        more_polls(receiver, "/news")
        news.append({"event": number + 1})
        assert events(receiver, 1, f"/{number}") == [number + 1]
    assert [each.json() for each in receiver.seen() if each.path != "/news"] == [1, 2, 3]
