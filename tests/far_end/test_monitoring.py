"""Metrics, alerts, traces and logs, as a scraper, a pager and a collector get them."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.far_end.flow_text import call, flow, step, subflow
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

TOKEN = "a-token-for-the-scraper"
TRACE, CALLER = "ab" * 16, "cd" * 8
TRACED = {"traceparent": f"00-{TRACE}-{CALLER}-01", "tracestate": "a=b", "x-other": "1"}
FLOWS = [
    flow("direct", call("send")),
    flow("queued", step("later", "fork after"), call("send"), subflow("after", call("after")), mode="queue"),
    flow("own", call("send", headers={"Traceparent": "mine"})),
    flow("twice", call("charge", into="a"), call("ship", idempotency="keyed"), dedup_key="{{ $.id }}"),
]


@pytest.fixture(scope="module")
def pair(workshop):
    """Two processes on one database."""
    site = workshop.installation(FAREND_METRICS_TOKEN=TOKEN, FAREND_LOG_FORMAT="json")
    site.start("run_all", wait=False)
    site.start("run_all")
    yield site
    site.close()


def scrape(site, server, name, **labels):
    answer = site.client.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    samples = [sample for family in text_string_to_metric_families(answer.text) for sample in family.samples]
    return sum(each.value for each in samples if each.name == name and each.labels.items() >= labels.items())


def test_metrics_need_their_token(installation, pair):
    assert (
        installation.client.get(f"{installation.url}/metrics", headers={"Authorization": "Bearer"}).status_code == 404
    )
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert pair.client.get(f"{pair.url}/metrics", headers=headers).status_code == 401


def test_each_process_gives_the_metrics_of_all(pair, receiver):
    tenant = pair.tenant(receiver)
    ordered = flow("ordered", call("refuse"), mode="queue", queue_order_key="all")
    tenant.publish(FLOWS[0], ordered)
    receiver.answer(400, path="/refuse")
    for server in pair.servers:
        for name in ("direct", "direct", "ordered", "ordered"):
            assert tenant.post(name, {}, server=server).is_success
        tenant.post("direct", {}, key="wrong", server=server)

    def figures(server):
        def of(name, **labels):
            return scrape(pair, server, f"farend_{name}", tenant=tenant.slug, **labels)

        return [
            of("deliveries_total", flow="direct", outcome="delivered"),
            of("delivery_seconds_bucket", flow="direct", le="60.0"),
            of("deliveries_total", flow="ordered"),
            of("refusals_total", flow="direct", door="http"),
            of("queue_messages", flow="ordered"),
            of("dead_letters", flow="ordered"),
            of("queue_oldest_seconds", flow="ordered") > 0,
            scrape(pair, server, "farend_role_processes", role="worker"),
        ]

    for server in pair.servers:
        eventually(lambda server=server: figures(server)[:4] == [4, 4, 5, 2], what="the counters")
        assert figures(server)[4:] == [3, 1, True, 2]


def test_each_new_dead_letter_raises_one_alert_and_an_alert_raises_none(pair, receiver):
    tenant = pair.tenant(receiver)
    pager = flow("pager", call("page"), step("also", "fork copy"), subflow("copy", call("copy")))
    relay = flow("relay", step("on", "fork orders"))
    tenant.publish(flow("orders", call("send"), mode="queue"), pager, relay)
    receiver.answer(400, path="/send")
    receiver.answer(400, path="/copy")
    tenant.ended(tenant.post("orders", {"before": "alerts"}))
    assert "no live flow" in pair.refused("tenant", "alerts", tenant.slug, "missing")
    pair.run("tenant", "alerts", tenant.slug, "pager")

    ids = [tenant.post("orders", {"n": number}).json()["id"] for number in range(3)]
    receiver.wait_for(3, "/copy")
    pair.run("dead_letters", "retry", ids[0])
    receiver.wait_for(4, "/copy")
    alerts = receiver.bodies("/page")
    assert sorted(alert["id"] for alert in alerts) == [ids[0], *ids]
    assert alerts[0].items() >= {"flow": "orders", "reason": "send: the far end answered 400", "parked": False}.items()

    # The alert now starts the very flow whose failure it reports.
    pair.run("tenant", "alerts", tenant.slug, "relay")
    pair.settle()
    tenant.post("orders", {})
    count = f"SELECT count(*), count(alerted) FROM flows_message WHERE tenant = '{tenant.slug}'"
    eventually(lambda: pair.sql(count) == [(10, 9)], what="every new dead letter to be dealt with")
    assert (len(receiver.seen("/send")), len(receiver.seen("/page"))) == (7, 4)


def test_a_traceparent_and_nothing_else_reaches_the_far_ends(shop, far_end):
    shop.post("direct", {}, headers=TRACED)
    shop.post("queued", {}, headers=TRACED)
    for request in far_end.wait_for(3):
        assert [request.header(name) for name in TRACED] == [TRACED["traceparent"], None, None]
    far_end.forget()
    shop.post("direct", {})
    shop.post("direct", {}, headers={"traceparent": f"00-{'0' * 32}-{CALLER}-01"})
    shop.post("own", {}, headers=TRACED)
    sent = [[value for name, value in request.headers if name == "traceparent"] for request in far_end.seen()]
    assert sent == [[], [], ["mine"]]
    assert shop.installation.run("compare", shop.write(FLOWS[0]) / "direct.flow.md").status == 0


def test_a_resend_in_another_trace_is_the_same_request(shop, far_end):
    far_end.answer(500, 200, path="/ship")
    other = f"00-{'ef' * 16}-{CALLER}-00"
    assert shop.post("twice", {"id": 1}, headers=TRACED).status_code == 502
    assert shop.post("twice", {"id": 1}, headers={"traceparent": other}).status_code == 200
    far_end.only("/charge")
    first, second = far_end.seen("/ship")
    assert (second.header("idempotency-key"), second.header("traceparent")) == (first.header("idempotency-key"), other)


def test_a_delivery_is_a_span_between_its_caller_and_its_far_end(new_installation, receiver):
    site = new_installation(FAREND_TRACING="on", OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    tenant = site.tenant(receiver)
    tenant.publish(FLOWS[0])
    server = site.start("run_web")
    receiver.answer(Answer(body=b""), path="/v1/traces")
    answer = tenant.post("direct", {}, headers=TRACED)
    assert server.stop() == 0

    [resource] = ExportTraceServiceRequest.FromString(receiver.only("/v1/traces").body).resource_spans
    [span] = resource.scope_spans[0].spans
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == (f"{tenant.slug}/direct", TRACE, CALLER)
    assert receiver.only("/send").header("traceparent") == f"00-{TRACE}-{span.span_id.hex()}-01"
    assert answer.headers["Farend-Delivery-Id"] in [each.value.string_value for each in span.attributes]
    # A process that stops first writes what it has counted, and withdraws its heartbeat.
    assert site.sql("SELECT count FROM flows_rollup WHERE span = 0") == [(1,)]
    assert site.sql("SELECT role FROM flows_heartbeat") == []


def test_the_background_cluster_has_a_heartbeat_until_it_stops(pair):
    cluster, beats = pair.start("qcluster"), "SELECT role FROM flows_heartbeat WHERE role = 'jobs'"
    eventually(lambda: pair.sql(beats), what="the heartbeat")
    assert (cluster.stop(), pair.sql(beats)) == (0, [])


def test_logs_can_be_json(pair, receiver):
    tenant = pair.tenant(receiver)
    tenant.publish(FLOWS[0])
    pair.run("config", "unset", tenant.slug, "RECEIVER")
    server = pair.servers[0]
    entry = json.loads(server.wait_for(".*cannot run.*\n")[0])
    assert (
        entry.items() >= {"level": "ERROR", "logger": "flows.delivery.runtime.snapshot", "process": server.pid}.items()
    )
