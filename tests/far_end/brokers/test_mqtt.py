import pytest

from tests.far_end.accounts import add_connection
from tests.far_end.brokers.flows import acting, failure, relaying
from tests.far_end.proxy import Proxy
from tests.support import eventually

PROTOCOLS = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


@PROTOCOLS
def test_a_message_is_confirmed_and_publishing_goes_on_after_a_cut(mosquitto, tenant, protocol):
    arguments = {"topic": mosquitto.topic + "/out/{meter}", "params": {"meter": "{{ $.id }}"}, "body": "{{ $.text }}"}
    with Proxy(mosquitto.port) as proxy:
        mosquitto.connect(tenant, port=proxy.port, protocol=protocol)
        tenant.publish(acting("send", "mqtt.publish", arguments))
        assert tenant.post("send", {"id": "mă 1", "text": "é" * 300_000}).status_code == 200
        status, detail = failure(tenant.post("send", {"id": "a/b", "text": "no"}))
        assert status == 500 and "`params.meter` must be one part of `topic`" in detail
        proxy.cut_after(b"in doubt")
        assert tenant.post("send", {"id": 2, "text": "in doubt"}).status_code == 504
        proxy.refusing = True
        assert tenant.post("send", {"id": 3, "text": "never"}).status_code == 502
        proxy.refusing = False
        assert tenant.post("send", {"id": 4, "text": {"a": 1}}).status_code == 200
    eventually(lambda: len(mosquitto.seen) >= 3)
    seen = [(each.topic.rpartition("/")[2], each.payload.decode(), each.qos) for each in mosquitto.seen]
    assert seen == [("mă 1", "é" * 300_000, 1), ("2", "in doubt", 1), ("4", '{"a":1}', 1)]


@PROTOCOLS
def test_a_session_keeps_what_comes_during_a_cut(mosquitto, tenant, receiver, protocol):
    mosquitto.send("in/old", b'"retained"', retain=True)
    arguments = {"topic": f"{mosquitto.topic}/in/+", "client_id": mosquitto.session("other"), "session_expiry": 60}
    # Only MQTT 5 can have the broker forget a session whose id the test does not know.
    if protocol == "5":
        del arguments["client_id"]
    with Proxy(mosquitto.port) as proxy:
        mosquitto.connect(tenant, port=proxy.port, protocol=protocol)
        topic = {"x-topic": "{{ headers['mqtt-topic'] }}"}
        tenant.publish(relaying("in", "mqtt.subscribe", arguments, topic, queue_order_key="all"))
        eventually(lambda: mosquitto.send("in/probe", b"0", qos=0) or receiver.requests)
        proxy.refusing = True
        proxy.cut()
        mosquitto.send("in/7", b"[1]", b"[ 2 ]")
        proxy.refusing = False
        eventually(lambda: receiver.requests[-1].body == b"[ 2 ]")
        mosquitto.send("in/7", b"[3]")
        eventually(lambda: receiver.requests[-1].body == b"[3]")
        tenant.installation.run("tenant", "disable", tenant.slug)
        tenant.installation.settle()
    assert [request.body for request in receiver.requests if request.body != b"0"] == [b"[1]", b"[ 2 ]", b"[3]"]
    assert receiver.requests[-1].header("x-topic") == f"{mosquitto.topic}/in/7"


@PROTOCOLS
def test_a_new_topic_loses_nothing_that_the_session_holds_and_ends_the_old_one(mosquitto, tenant, receiver, protocol):
    own = {"session_expiry": 60} if protocol == "5" else {"client_id": mosquitto.session("old")}

    def listen_to(level):
        arguments = {"topic": f"{mosquitto.topic}/{level}", **own}
        tenant.publish(relaying("in", "mqtt.subscribe", arguments, queue_order_key="all"))

    def wait_until_heard(level, body):
        eventually(lambda: mosquitto.send(level, body, qos=0) or body in [each.body for each in receiver.seen()])

    with Proxy(mosquitto.port) as proxy:
        mosquitto.connect(tenant, port=proxy.port, protocol=protocol)
        listen_to("old")
        wait_until_heard("old", b"0")
        eventually(lambda: notes_of(tenant))
        tenant.installation.run("tenant", "disable", tenant.slug)
        eventually(lambda: not proxy.open)
        mosquitto.send("old", b'"held"')
        listen_to("new")
        tenant.installation.run("tenant", "enable", tenant.slug)
        wait_until_heard("new", b"1")
        eventually(lambda: notes_of(tenant) == 2)
        mosquitto.send("old", b'"too late"')
        wait_until_heard("new", b"2")
        tenant.installation.run("tenant", "disable", tenant.slug)
        eventually(lambda: not proxy.open)
    assert [body for body in receiver.bodies() if isinstance(body, str)] == ["held"]


def test_a_retained_message_does_not_come_again_with_each_connection(mosquitto, tenant, receiver):
    mosquitto.send("in/old", b'"retained"', retain=True)
    arguments = {"topic": f"{mosquitto.topic}/in/+", "session_expiry": 60, "retained": True}
    with Proxy(mosquitto.port) as proxy:
        mosquitto.connect(tenant, port=proxy.port)
        tenant.publish(relaying("in", "mqtt.subscribe", arguments, queue_order_key="all"))
        eventually(lambda: receiver.seen() and notes_of(tenant))
        for count in (2, 3):
            # At a stop, what is on disk is acknowledged.
            tenant.installation.run("tenant", "disable", tenant.slug)
            eventually(lambda: not proxy.open)
            tenant.installation.run("tenant", "enable", tenant.slug)
            mosquitto.send("in/new", b"%d" % count)
            receiver.wait_for(count)
        tenant.installation.run("tenant", "disable", tenant.slug)
        eventually(lambda: not proxy.open)
    assert receiver.bodies() == ["retained", 2, 3]


def notes_of(tenant):
    rows = f"SELECT count(watermark) FROM connectors_triggerstate WHERE tenant = '{tenant.slug}'"
    return tenant.installation.sql(rows)[0][0]


def test_a_port_that_is_no_broker_is_an_error(sftp, tenant):
    add_connection(tenant, "mqtt", "main", settings={"host": "127.0.0.1", "port": sftp.port, "tls": "none"})
    tenant.publish(acting("send", "mqtt.publish", {"topic": "a", "body": 1}, timeout="2s"))
    assert tenant.post("send", {}).status_code == 502
