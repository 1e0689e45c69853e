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


def test_a_port_that_is_no_broker_is_an_error(sftp, tenant):
    add_connection(tenant, "mqtt", "main", settings={"host": "127.0.0.1", "port": sftp.port, "tls": "none"})
    tenant.publish(acting("send", "mqtt.publish", {"topic": "a", "body": 1}, timeout="2s"))
    assert tenant.post("send", {}).status_code == 502
