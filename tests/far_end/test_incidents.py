"""Lasting trouble raises one alert and one recovery, as a pager gets them from two nodes."""

import pytest

from tests.far_end.flow_text import call, flow, step
from tests.far_end.receiver import Answer, Receiver
from tests.far_end.test_far_end_health import left, send, state
from tests.far_end.test_monitoring import TOKEN, scrape
from tests.far_end.test_triggers import set_up
from tests.support import eventually, free_port

pytestmark = pytest.mark.database

QUICK = {"FAREND_ALERT_AFTER": 3, "FAREND_ALERT_QUEUE_AGE": 4, "FAREND_ALERT_CALM": 1, "FAREND_METRICS_TOKEN": TOKEN}
OTHER = {"config": ["OTHER"]}
TAKE = call("take", endpoint="{{ ctx.OTHER }}/take")
ORDERS = flow("orders", TAKE, mode="queue", **OTHER)
# Written for dead letters. A field that is missing or null would fail it.
FIELDS = ("id", "tenant", "flow", "outcome", "reason", "parked", "attempts", "given_up", "delivery", "url")
EVERY_FIELD = "{{ $.id }}" + "".join(f" {{{{ $.{name} }}}}" for name in FIELDS[1:])
PAGER = flow("pager", call("page"), dedup_key=EVERY_FIELD)


@pytest.fixture(scope="module")
def pair(workshop):
    site = workshop.installation(**QUICK)
    site.start(wait=False)
    site.start()
    yield site
    site.close()


def paged(site, receiver, *flows, port=None):
    tenant = site.tenant(receiver)
    tenant.config("OTHER", f"http://127.0.0.1:{port}")
    tenant.publish(PAGER, *flows)
    site.run("tenant", "alerts", tenant.slug, "pager")
    site.settle()
    return tenant


def told(tenant, receiver):
    """All that the pager gets, once nothing is watched, untold or on its way."""
    untold = f"SELECT 1 FROM flows_incident WHERE tenant = '{tenant.slug}' AND (ended IS NULL OR told IN ('', 'open'))"
    busy = "(due IS NOT NULL OR given_up > coalesce(alerted, 0))"
    eventually(lambda: not tenant.installation.sql(untold) and not left(tenant, busy), what="all to be told")
    return receiver.bodies("/page")


def story(alerts):
    return [(alert.get("kind"), alert.get("state")) for alert in alerts]


def test_an_outage_with_its_backlog_and_its_parked_messages_is_one_incident(pair, receiver):
    with Receiver() as other:
        other.probe_answer = Answer(502)
        other.answer(502)
        refused = flow("refused", call("refuse"), mode="queue")
        tenant = paged(pair, receiver, ORDERS, flow("direct", TAKE, **OTHER), refused, port=other.port)
        receiver.answer(400, path="/refuse")
        send(tenant, "orders", range(60), pair.servers)
        eventually(lambda: tenant.post("direct", {}).status_code >= 500 and receiver.seen("/page"))

        # An ordinary dead letter does not wait for it, and a restart does not tell of it again.
        tenant.post("refused", {})
        opened, letter = (request.json() for request in receiver.wait_for(2, "/page"))
        assert pair.servers[0].stop() == 0
        server, labels = pair.start(), {"tenant": tenant.slug}
        waiting = 60 - len(tenant.dead_letters("orders"))
        assert scrape(pair, server, "farend_incidents", kind="far_end", subject=other.url, **labels) == 1
        assert scrape(pair, server, "farend_far_end_state", far_end=other.url, state="down", **labels) == 1
        assert scrape(pair, server, "farend_queue_messages", flow="orders", **labels) == waiting
        assert 3 < scrape(pair, server, "farend_queue_oldest_seconds", flow="orders", **labels) < 300

        other.answer(200)
        other.probe_answer = Answer()
        alerts = told(tenant, receiver)
    assert story(alerts) == [("far_end", "open"), (None, None), ("far_end", "recovered")]
    recovered, parked = alerts[2], [each["id"] for each in tenant.dead_letters("orders")]
    assert parked and sorted(opened["dead_letters"] + recovered["dead_letters"]) == sorted(parked)
    assert opened["parked"] and opened["waiting"] > 30 and opened["reason"].startswith(f"{other.url} is down: ")
    assert tuple(letter) == FIELDS and opened["incident"] == recovered["incident"] and opened["id"] != recovered["id"]
    for alert in (opened, recovered):
        assert [type(alert[name]) for name in FIELDS] == [type(letter[name]) for name in FIELDS]
    assert scrape(pair, server, "farend_incidents", **labels) == 0


def test_what_a_short_outage_parked_is_told_when_it_ends(installation, receiver):
    with Receiver() as other:
        other.probe_answer = Answer(502)
        other.answer(502)
        tenant = paged(installation, receiver, ORDERS, flow("refused", call("refuse"), mode="queue"), port=other.port)
        receiver.answer(400, path="/refuse")
        send(tenant, "orders", range(20))
        eventually(lambda: len(other.probes) >= 3)
        tenant.post("refused", {})
        assert [each.json()["flow"] for each in receiver.wait_for(1, "/page")] == ["refused"]
        other.answer(200)
        other.probe_answer = Answer()
        eventually(lambda: not left(tenant, "(due IS NOT NULL OR given_up > coalesce(alerted, 0))"))
    letters = [each["id"] for each in tenant.dead_letters()]
    assert len(letters) > 3 and sorted(alert["id"] for alert in receiver.bodies("/page")) == sorted(letters)


def test_a_sync_flow_a_trigger_and_a_queue_are_an_incident_each(pair, receiver):
    tenant = paged(pair, receiver)
    set_up(tenant, receiver)
    receiver.answer(403, path="/list")
    receiver.answer(400, path="/quote")
    receiver.answer(Answer(hold=True), path="/slow")
    polling = flow("moves", call("out"), trigger="depot.listed", every="1s")
    tenant.publish(polling, flow("quotes", call("quote")), flow("slow", call("slow"), mode="queue"))
    tenant.post("slow", {})
    eventually(lambda: tenant.post("quotes", {}).status_code == 502 and len(receiver.seen("/page")) >= 3)
    reasons = {alert["kind"]: alert["reason"] for alert in receiver.bodies("/page")}
    assert reasons["flow"] == "quotes keeps failing: quote: the far end answered 400."
    assert "403" in reasons["trigger"] and "slow" in reasons["queue"]

    receiver.answer(Answer(body=[]), path="/list")
    receiver.answer(200, path="/quote")
    receiver.release()
    assert tenant.post("quotes", {}).status_code == 200
    expected = [(kind, each) for kind in ("flow", "queue", "trigger") for each in ("open", "recovered")]
    assert sorted(story(told(tenant, receiver))) == expected
    pair.run("tenant", "disable", tenant.slug)


def test_alerts_that_wait_for_their_own_far_end_raise_no_more(pair, receiver):
    port = free_port()
    chat = flow("chat", call("page", endpoint="{{ ctx.OTHER }}/page"), mode="queue", **OTHER)
    tenant = paged(pair, receiver, chat, flow("refused", call("refuse"), mode="queue"), port=port)
    tenant.publish(flow("pager", step("on", "fork chat")))
    receiver.answer(400, path="/refuse")
    send(tenant, "refused", range(5))
    muted = f"SELECT 1 FROM flows_incident WHERE tenant = '{tenant.slug}' AND told = 'muted'"
    eventually(lambda: state(tenant) == "down" and pair.sql(muted))
    assert scrape(pair, pair.servers[0], "farend_incidents", tenant=tenant.slug) == 1
    with Receiver(port) as other:
        assert story(told(tenant, other)) == [(None, None)] * 5


def test_a_full_disk_is_told_once_to_each_tenant_also_after_a_crash(new_installation, receiver):
    site, full = new_installation(**QUICK), {"FAREND_ALERT_DISK_PERCENT": 100, "FAREND_ALERT_DISK_FREE": 10**18}
    tenants = [paged(site, receiver) for _ in range(2)]
    worker, web = site.start("run_worker", env=full), site.start("run_web", env=full)
    receiver.wait_for(2, "/page")
    eventually(lambda: not any(map(left, tenants)))
    assert scrape(site, web, "farend_incidents", kind="disk") == 1
    web.kill()
    worker.kill()
    site.start("run_worker", env={"FAREND_ALERT_DISK_FREE": 1})
    alerts = [told(tenant, receiver) for tenant in tenants][-1]
    for tenant in tenants:
        assert story(each for each in alerts if each["tenant"] == tenant.slug) == [
            ("disk", "open"),
            ("disk", "recovered"),
        ]
    assert len({each["id"] for each in alerts}) == 4
