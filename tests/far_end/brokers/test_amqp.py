import gzip
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

from tests.far_end.brokers.flows import acting, failure, relaying
from tests.far_end.brokers.servers import own_name, trigger_error
from tests.far_end.proxy import Proxy
from tests.support import eventually


def publishing(name, connection="main", **arguments):
    return acting(name, "amqp.publish", {"body": "{{ $ }}"} | arguments, connection)


def test_a_message_is_confirmed_or_is_an_error(rabbit, tenant):
    queue, full = rabbit.queue(), rabbit.queue(**{"x-max-length": 0, "x-overflow": "reject-publish"})
    exchange = rabbit.exchange(**{"orders.north": queue, "orders.full": full})
    rabbit.connect(tenant)
    rabbit.connect(tenant, "stranger", user=own_name(), password="not the password")
    rabbit.connect(tenant, "elsewhere", vhost=own_name())
    routed = {"exchange": exchange, "routing_key": "orders.{region}", "params": {"region": "{{ $.region }}"}}
    tenant.publish(
        publishing("send", **routed, message_id="{{ $.id }}", type="order", headers={"who": "Ană", "tries": 2}),
        publishing("full", routing_key=full),
        publishing("nowhere", exchange=own_name()),
        publishing("stranger", "stranger", routing_key=queue),
        publishing("elsewhere", "elsewhere", routing_key=queue),
    )
    body = '{"id":7,"region":"north","sum":0.10,"name":"Ană"}'.encode()
    assert tenant.post("send", body).json() == {"message_id": "7"}
    [message] = rabbit.take(queue)
    given = message.header.properties
    assert (message.body, given.content_type, given.delivery_mode) == (body, "application/json", 2)
    assert (given.message_id, given.message_type, given.headers) == ("7", "order", {"who": "Ană", "tries": 2})

    for name, region, status, words in [
        ("send", "south", 502, "unroutable"),
        ("send", "north.x", 500, "`params.region` must be one part of `routing_key`"),
        ("send", "full", 504, "others may have taken it"),
        ("full", "", 502, "nack"),
        ("stranger", "", 502, "refused the user or the password"),
        ("elsewhere", "", 502, "check `vhost`"),
    ]:
        answer = failure(tenant.post(name, {"region": region}))
        assert answer[0] == status and words in answer[1], answer

    # The broker closes a channel over a missing exchange, which must not touch the calls beside it.
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda name: tenant.post(name, {"region": "north"}), ["send", "nowhere"] * 20))
    assert [answer.status_code for answer in answers] == [200, 502] * 20 and "404" in answers[1].text
    assert len(rabbit.take(queue)) == 20


def test_publishing_goes_on_after_a_cut_and_a_lost_confirmation_is_unknown(rabbit, tenant):
    queue = rabbit.queue()
    with Proxy(rabbit.port) as proxy:
        rabbit.connect(tenant, port=proxy.port)
        tenant.publish(publishing("send", routing_key=queue))
        assert tenant.post("send", [1]).status_code == 200
        proxy.cut_after(b"in doubt")
        assert tenant.post("send", ["in doubt"]).status_code == 504
        assert tenant.post("send", [2]).status_code == 200
        proxy.refusing = True
        proxy.cut()
        eventually(lambda: tenant.post("send", ["never"]).status_code == 502)
        proxy.refusing = False
        assert tenant.post("send", [3]).status_code == 200
    assert [message.body for message in rabbit.take(queue)] == [b"[1]", b'["in doubt"]', b"[2]", b"[3]"]


def test_a_subscription_passes_on_bytes_and_headers_and_comes_back(rabbit, tenant, receiver):
    queue = rabbit.queue()
    headers = {"x-key": "{{ headers['amqp-routing-key'] }}", "x-who": "{{ headers.who }}"}
    with Proxy(rabbit.port) as proxy:
        rabbit.connect(tenant, port=proxy.port)
        tenant.publish(relaying("in", "amqp.subscribe", {"queue": queue}, headers, queue_order_key="all"))
        given = {"Who": "Ana", "amqp-routing-key": "other"}
        rabbit.send(queue, b"<a >1</a>", content_type="application/xml", headers=given, message_id="1")
        [first] = receiver.wait_for(1)
        assert (first.body, first.header("content-type")) == (b"<a >1</a>", "application/xml")
        assert (first.header("x-key"), first.header("x-who")) == (queue, "Ana")

        proxy.cut()
        rabbit.send(queue, b"[2]", b"[2]", b"[3]", message_id="used again", headers=given)
        receiver.wait_for(3)
        rabbit.delete(queue)
        trigger_error(tenant, "in", "404")
        rabbit.send(rabbit.queue(queue), b"[4]", headers=given)
        assert [request.body for request in receiver.wait_for(4)[1:]] == [b"[2]", b"[3]", b"[4]"]
        tenant.installation.run("tenant", "disable", tenant.slug)
        eventually(lambda: not rabbit.state(queue).consumer_count)
    assert rabbit.take(queue) == []


def test_a_compressed_body_is_inflated_or_is_a_dead_letter(rabbit, tenant, receiver):
    queue, as_bytes, packed = rabbit.queue(), rabbit.queue(), gzip.compress(b"[1]")
    for body, encoding in [
        (packed, "gzip"),
        (zlib.compress(b"[2]"), "deflate"),
        (gzip.compress(b"[") + gzip.compress(b"3]"), "gzip:UTF-8"),
        (b"[4]", "UTF-8"),
        (packed[:-3], "gzip"),
        (zlib.compress(b"[2]")[:-1], "deflate"),
        (gzip.compress(b" " * 2000), "GZIP"),
        (b"[5]", "br"),
    ]:
        rabbit.send(queue, body, content_encoding=encoding)
    rabbit.send(as_bytes, packed, content_encoding="gzip")
    rabbit.connect(tenant)
    tenant.publish(
        relaying("in", "amqp.subscribe", {"queue": queue}, max_size="1KB"),
        relaying("raw", "amqp.subscribe", {"queue": as_bytes}, format="bytes"),
    )
    eventually(lambda: len(tenant.dead_letters()) == 4)
    assert all("`content_encoding`" in letter["reason"] for letter in tenant.dead_letters())
    assert sorted(each.body for each in receiver.wait_for(4, "/in")) == [b"[1]", b"[2]", b"[3]", b"[4]"]
    assert [each.body for each in receiver.wait_for(1, "/raw")] == [packed]


def test_a_header_of_any_type_reaches_the_flow(rabbit, tenant, receiver):
    headers = {
        "rate": (1.5, "1.5"),
        "sum": (Decimal("12.50"), "12.50"),
        "at": (datetime(2027, 3, 4, 5, 6, tzinfo=UTC), "2027-03-04T05:06:00Z"),
        "raw": (bytearray(b"\xff\x00"), "/wA="),
        "route": ([{"hop": 1, "late": True}, "b"], '[{"hop":1,"late":true},"b"]'),
        "urgent": (True, "true"),
    }
    queue = rabbit.queue()
    rabbit.connect(tenant)
    passed_on = {f"x-{name}": f"{{{{ headers.{name} }}}}" for name in headers}
    tenant.publish(relaying("in", "amqp.subscribe", {"queue": queue}, passed_on))
    rabbit.send(queue, b"[1]", headers={name: value for name, (value, _) in headers.items()})
    [seen] = receiver.wait_for(1)
    assert [seen.header(name) for name in passed_on] == [text for _, text in headers.values()]
